// The three ways to compare two runs of a program. None knows what was changed between them.
#pragma once

#include <set>

#include "tools/fix/conduct.h"

namespace gpuwatch::fix {

// The places that fingerprints reach. Each model's outputs are one more, whose name begins so.
inline constexpr char kWeights[] = "weights";
inline constexpr char kBuffers[] = "buffers";
inline constexpr char kHost[] = "host";  // what is read as numbers, or saved
inline constexpr char kText[] = "text";  // what the user's own code prints, or writes to a file
inline constexpr char kOutputs[] = "outputs";

// As tools/trial/inside/fingerprints.py notes them, for all of a run's processes together.
struct Fingerprints {
  struct Stream {
    uint64_t digest = 0;
    std::vector<uint64_t> marks;  // the digest of the first 1, 2, 4 and so on
  };
  std::map<std::string, Stream> streams;
  bool ended = false;
  bool unseen_kernels = false;

  [[nodiscard]] bool Reached(const std::string& place) const;
};
Fingerprints FingerprintsOf(const trial::Measurement& run);

// The places where they are known to differ. Runs that were stopped are compared as far as both
// got.
std::set<std::string> Differing(const Fingerprints& before, const Fingerprints& after);
// Whether a place differs already in the first two things that reached it.
bool DiffersAtOnce(const Fingerprints& before, const Fingerprints& after, const std::string& place);

// A sentence on how the whole run's updates, examples or rates differ, or nothing if they don't.
std::string CompareCounts(const Conduct& before, const Conduct& after);

// As tools/trial/inside/sketches.py notes them.
struct Values {
  struct Sketch {
    int64_t count = 0;
    int64_t not_finite = 0;
    std::vector<double> sums;
  };
  std::map<std::string, Sketch> sketches;
  std::vector<double> last_printed;  // the numbers in the last line
  bool ended = false;
  bool has_16_bits = false;
  int64_t draws = 0;    // a hash of how it drew random numbers
  std::string why_not;  // a clause, if it couldn't be computed
};
Values ValuesOf(const trial::Measurement& run, const std::string& where);

struct Distance {
  std::string of;    // what is furthest beyond its limit, or nearest to it, such as "the gradients"
  double share = 0;  // of its length. It is infinite where the two aren't even alike in kind.
  bool is_rounding = false;
};
// Nothing if there is nothing to compare. Smaller batches are read in other pieces, so for those
// `in_other_pieces` compares what is printed last, in place of reads that don't line up.
std::optional<Distance> CompareValues(const Values& before, const Values& after,
                                      bool in_other_pieces);

}  // namespace gpuwatch::fix

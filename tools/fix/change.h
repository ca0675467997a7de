// One thing that `fix` can try.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report/model/finding.h"

namespace gpuwatch::fix {

// The command is edited as if it were a file of this name, with a zero byte after each word.
inline constexpr char kCommandFile[] = "";

// In bytes, of the file as the changes before this one have left it.
struct TextEdit {
  std::string file;
  size_t begin = 0;
  size_t end = 0;
  std::string text;
};

struct Change {
  // How much is known of it before its trial, which decides what the trial has to show.
  enum Kind {
    kKnown,    // gpuwatch knows what it does
    kSize,     // a smaller value for a number of the program's
    kSplit,    // the same for a batch, with a larger number of batches in each update
    kReserve,  // the same, for a number that sizes memory which is set aside
    kSwitch,   // an option of the program's, which may do anything
  };

  std::string title;
  std::string key;  // a later change with this key takes its place
  Kind kind = kKnown;
  Effect effect = Effect::kUnknown;  // as expected, and after its trial as judged
  std::string cost;                  // a sentence such as "It is slower.", or empty
  std::string condition;             // a clause on when it has the expected effect
  std::string package;               // one that it needs
  std::optional<Bytes> frees;        // at most
  bool waste = false;                // it frees memory that the program doesn't need
  bool is_unknown = false;           // the judge may well find that it keeps the results
  bool is_slow = false;              // by so much that rounding does less harm
  bool last_resort = false;          // among those of its effect
  bool is_drastic = false;           // it shrinks the input or replaces the optimizer

  std::vector<TextEdit> edits;
  std::map<std::string, std::string> environment;
};

}  // namespace gpuwatch::fix

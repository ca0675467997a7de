#include "tools/fit/sentences.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "report/prose/words.h"

namespace gpuwatch::fit {
namespace {

using absl::StrCat;
using Lines = std::vector<std::string>;

// "needs 17.5 GiB of the 23.7 GiB on the RTX 3090".
std::string Need(const Answer& answer) {
  const GpuNeed& need = answer.measurement.Fullest();
  const bool only_least = !answer.IsWhole() || !answer.measurement.ReachedItsEnd();
  std::string text = StrCat("needs ", only_least ? "at least " : "", Size(need.needs()),
                            answer.measurement.gpus.size() > 1 ? " on its fullest GPU" : "");
  if (!answer.target) return text;
  const Target& target = *answer.target;
  const Bytes room = target.RoomOn(need.gpu);
  const bool busy = room < static_cast<Bytes>(target.spec.usable_bytes());
  return StrCat(text, ", and ", target.title, " has ", Size(room), busy ? " free" : "",
                target.spec.busy_bytes.size() > 1 && !busy ? " each" : "");
}

// What a plain yes would hide.
std::string Proviso(const Measurement& run) {
  if (run.seen.offloaded > 0) {
    return StrCat(", but with ", Size(run.seen.offloaded), " of the weights left off the GPU");
  }
  if (run.sized_to_card) return ", as it sizes itself to the card";
  if (!run.seen.largest_sizes.empty()) {
    return StrCat(", even with the largest size that ", trial::Places(run.seen.largest_sizes),
                  " could give");
  }
  if (run.seen.even_sizes.empty()) return "";
  return StrCat(", if the choices at ", trial::Places(run.seen.even_sizes), " fall evenly");
}

void ExplainRunningOut(const Answer& answer, Lines& lines) {
  const Measurement& run = answer.measurement;
  lines.push_back(StrCat("Memory ran out at ", answer.ran_out->oom_place, "."));
  if (!answer.ran_out->last_lines.empty()) {
    absl::StrAppend(&lines.back(), " It left ", Size(answer.ran_out->seen.offloaded),
                    " of the weights off the GPU, and then failed.");
  } else if (answer.IsWhole() && !run.growth && VerdictOf(run, *answer.target) <= Fits::kTight) {
    const Pool* reserve = run.Fullest().reserve;
    lines.back() += reserve ? StrCat(" Its ", reserve->tensors(),
                                     " alone would fit, so the limit of ", reserve->library,
                                     "'s pool or the gaps in it may be to blame. `gpuwatch run "
                                     "--simulate` says which.")
                            : " Its tensors alone would fit, in " + Size(run.Fullest().needs()) +
                                  ", so the gaps in PyTorch's cache may be to blame." +
                                  (answer.ran_out->less_gaps.empty()
                                       ? ""
                                       : " Ask again with " + answer.ran_out->less_gaps + ".");
  }
  if (const auto& places = answer.ran_out->seen.largest_sizes; !places.empty()) {
    lines.push_back(StrCat("A size at ", trial::Places(places),
                           " depends on values that the simulated GPU doesn't compute, so it was "
                           "taken to be the largest that it could be."));
  }
  if (answer.needs_with_small_sizes) {
    absl::StrAppend(&lines.back(), " Only that bound fails: with the smallest, it ran in ",
                    Size(*answer.needs_with_small_sizes),
                    ". It may fit if your data keeps much less.");
  }
}

void ExplainSizing(const Measurement& run, Lines& lines) {
  if (run.errors_caught > 0) {
    lines.push_back(
        StrCat("It ran out of memory ",
               run.errors_caught == 1 ? "at " : Count(run.errors_caught, "time") + ", last at ",
               run.oom_place, ", but caught the error and went on."));
  } else if (!run.seen.shares_out_weights.empty()) {
    lines.push_back(
        StrCat(run.seen.shares_out_weights, " places the weights by the memory that it finds."));
  } else {
    lines.push_back(StrCat(
        run.seen.asked_for_size,
        " asks how much memory the card has, and on another card the program "
        "took another amount. So this figure is what it takes, and not the least that it needs."));
  }
  lines.back() += " This run says nothing about other cards: ask about each with --gpu.";
}

void ExplainFailure(const Measurement& run, Lines& lines) {
  const bool from_cuda = std::ranges::any_of(run.last_lines, [](const std::string& line) {
    return absl::StrContains(line, "CUDA error") || absl::StrContains(line, "_STATUS_");
  });
  if (from_cuda || !run.notes.unsupported.empty()) {
    lines.emplace_back("The error came from the simulated GPU, so a real one may not give it.");
  } else if (run.notes.read_zeros) {
    lines.emplace_back(
        "By then it had read results that the simulated GPU made up, mostly zeros. If it runs on a "
        "real GPU, those are the cause.");
  }
}

void ExplainSearch(const Answer& answer, int64_t largest, Lines& lines) {
  const Measurement& run = answer.measurement;
  if (answer.fits == Fits::kYes) {
    lines.push_back(StrCat("A run at the card's real size confirmed it, with at least ",
                           trial::kSparePercent, "% to spare, apart from PyTorch's cache."));
  }
  if (const int64_t tight = NextTight(answer.probes, trial::SafeShare(answer.target->RoomOn(0))))
    lines.push_back(StrCat("With ", tight, " it ran too, but that is tight."));
  for (const Probe& probe : answer.probes) {
    if (probe.attempt.value <= largest) continue;
    if (probe.outcome == Probe::kFailed) {
      lines.push_back(StrCat("With ", probe.attempt.value,
                             " the command failed, and not for lack of GPU memory."));
    } else if (probe.outcome == Probe::kNoStep) {
      lines.push_back(StrCat("With ", probe.attempt.value, " or more, no step runs."));
    }
  }
  const Probe& first = answer.probes.front();
  if (first.attempt.value < largest && first.needs >= run.Fullest().needs()) {
    lines.emplace_back("Its memory didn't grow with {}. Check that the command uses that number.");
  }
}

}  // namespace

std::string Headline(const Answer& answer) {
  const Measurement& run = answer.measurement;
  const std::string subject =
      answer.probes.empty() ? "It " : StrCat("With ", answer.value, ", it ");
  if (answer.fits == Fits::kUnknown && run.ending == Ending::kInterrupted && run.model_ran)
    return StrCat("Unknown: it was interrupted. From what had run, it ", Need(answer), ".");
  if (answer.fits == Fits::kUnknown) return StrCat("Unknown: ", answer.reason, ".");
  if (answer.largest) {
    const std::string number = StrCat(answer.settled ? "" : "at least ", *answer.largest);
    return answer.fits == Fits::kSoFar ? StrCat("So far, the largest {} that fits is ", number,
                                                ", but ", answer.reason, ". It ", Need(answer), ".")
                                       : StrCat("The largest {} that fits is ", number,
                                                Proviso(run), ". It ", Need(answer), ".");
  }
  if (run.errors_caught > 0 && answer.fits != Fits::kNo && answer.target) {
    return StrCat("Not as it asked. It ran out of memory at ", run.oom_place,
                  ", caught the error, and went on with less. That ", Need(answer), ".");
  }
  if (answer.fits == Fits::kSoFar) {
    return StrCat("So far it fits, but ", answer.reason, ". ", subject, Need(answer), ".");
  }
  if (!answer.target) return StrCat(subject, Need(answer), Proviso(run), ".");
  if (answer.fits == Fits::kNo) {
    // A run that stopped early on a roomy card may have needed less than this card has.
    const GpuNeed& need = Tightest(run, *answer.target);
    // So may one whose cache didn't fit. The two figures would then read as a yes.
    return answer.IsWhole() && need.needs() > answer.target->RoomOn(need.gpu)
               ? StrCat("No. ", subject, Need(answer), ".")
               : StrCat("No. ", subject, "ran out of memory on ", answer.target->title, ".");
  }
  return StrCat(answer.fits == Fits::kYes ? "Yes" : "Tight", Proviso(run), ". ", subject,
                Need(answer), ".");
}

Lines Explanations(const Answer& answer) {
  const Measurement& run = answer.measurement;
  Lines lines;
  if (answer.ran_out) ExplainRunningOut(answer, lines);
  if (run.growth) {
    lines.push_back(StrCat("Memory grows by ", Size(run.growth->per_step),
                           " a step, most of it at ", run.growth->place, "."));
    if (answer.fits != Fits::kNo) {
      absl::StrAppend(&lines.back(), " At that rate it fills ",
                      answer.target ? answer.target->title : "even the largest named card",
                      " in about ", Count(answer.StepsLeft(), "more step"), ".");
    }
  } else if (run.runs_with_less == false) {
    lines.push_back(StrCat("It ran, but PyTorch's cache nearly filled the card, and with ",
                           trial::kLessPercent,
                           "% less memory it didn't reach its end. On a real card the cache can be "
                           "that much larger."));
  } else if (answer.fits == Fits::kTight && answer.target) {
    lines.push_back(StrCat("It ran, but with less than ", trial::kSparePercent,
                           "% to spare, and a real card can need that much more."));
  }
  if (run.seen.offloaded > 0) {
    lines.push_back(
        StrCat(Size(run.seen.offloaded),
               " of the weights stay on the CPU or the disk. They are copied to the GPU "
               "each time that they are used, which is many times slower."));
  }
  if (run.sized_to_card) ExplainSizing(run, lines);
  if (run.ending == Ending::kFailed && !run.gpus.empty()) ExplainFailure(run, lines);
  if (answer.largest) ExplainSearch(answer, *answer.largest, lines);
  if (answer.fits == Fits::kNo) {
    lines.push_back(
        StrCat("To look for a change that makes it fit, run this again with `fix` in "
               "place of `fit`",
               answer.probes.empty() ? "." : ", and a number in place of {}."));
  }
  return lines;
}

Lines Caveats(const Answer& answer) {
  const Measurement& run = answer.measurement;
  Lines lines = CaveatsOf(run, answer.reason, /*explains_sizes=*/!answer.ran_out);
  if (answer.ran_out && !answer.IsWhole() && !WhyUnreliable(run).empty()) {
    lines.push_back("How much it needs isn't known, because with more memory " +
                    WhyUnreliable(run) + ".");
  }
  return lines;
}

}  // namespace gpuwatch::fit

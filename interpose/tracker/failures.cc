#include "interpose/tracker/failures.h"

#include <algorithm>

#include "interpose/base/hash.h"

namespace gpuwatch {
namespace {

using capture::Client;
using capture::Failure;
using capture::Outcome;

// A program that fails in a tight loop must not wait for a report and a census on every turn. So
// many are made at once for one site, and for all sites together. The rest keep their distance.
constexpr uint32_t kPromptReports = 5;
constexpr int kPromptReportsInAll = 6;
constexpr capture::Millis kQuietMillis = 5000;

uint64_t SiteOf(Failure failure) {
  // For one request NCCL asks in several ways, each from another place in its own code.
  if (failure.client == Client::kNccl) failure.origin.native = 0;
  return Hash()
      .AddRecord(failure.origin)
      .Add(IndexOf(failure.ordinal))
      .Add(static_cast<uint64_t>(failure.request))
      .value();
}

}  // namespace

bool Failures::Add(Failure failure, bool reports_giving_up) {
  const Lock lock(mutex_);
  const bool reached = failure.outcome == Outcome::kReachedProgram;
  Ledger* ledger = IsGpu(failure.ordinal) ? ledgers_.Find(IndexOf(failure.ordinal)) : nullptr;
  failure.tick = ledger ? ledger->ticks() : 0;

  // 1 + the record to write. Past the limit, the last two take all that remain.
  const bool alone = reached || failure.outcome == Outcome::kSpilled;
  uint32_t* shared = alone ? nullptr : retried_.Find(SiteOf(failure));
  uint64_t number = shared ? *shared : table_.size() + 1;
  if (number > capture::kMaxFailures - 2) {
    store_.SetFlag(capture::kCutFailures);
    number = capture::kMaxFailures - (reached ? 0 : 1);
  } else if (!alone && !shared && (shared = retried_.Insert(SiteOf(failure)))) {
    *shared = number;
  }
  while (table_.size() < number) {
    if (!table_.Append({.outcome = Outcome::kRecovered})) return false;
  }
  Failure& record = table_[number - 1];
  retrying_ += (failure.outcome == Outcome::kRetrying) - (record.outcome == Outcome::kRetrying);
  failure.count = record.count + 1;
  record = failure;

  if (reached) {
    const bool first = store_.header().states[capture::kFirstOom].failure == 0;
    Freeze(first ? capture::kFirstOom : capture::kLatestOom, number);
    return WorthReporting(SiteOf(failure), failure.time);
  }
  const uint64_t frozen = store_.header().at_spill.failure;
  if (failure.outcome == Outcome::kSpilled &&
      (frozen == 0 || table_[frozen - 1].ordinal == failure.ordinal)) {
    Freeze(capture::kFirstSpill, number);
    return true;
  }
  if (failure.outcome == Outcome::kRetrying && !reports_giving_up)
    Freeze(capture::kUnrecovered, number);
  return false;
}

void Failures::Freeze(capture::StateKind state, uint64_t number) {
  uint64_t& failure = store_.header().StateOf(state).failure;
  capture::Publish(failure, uint64_t{0});
  ledgers_.ForEach([&](Ledger& ledger) { ledger.Freeze(state); });
  if (store_.ok()) capture::Publish(failure, number);
}

bool Failures::WorthReporting(uint64_t site, capture::Millis now) {
  // The time that the program spent waiting for the last report was no quiet time.
  if (const capture::Millis ended = reporter_.oom_ended(); ended > last_report_) {
    quiet_until_ += ended - last_report_;
    last_report_ = ended;
  }
  uint32_t* reports = reported_.Insert(site);
  const bool repeats = !reports || ++*reports > kPromptReports;
  if (repeats && now - last_report_ < kQuietMillis) return false;
  if (quiet_until_ - now > (kPromptReportsInAll - 1) * kQuietMillis) return false;
  quiet_until_ = std::max(quiet_until_, now) + kQuietMillis;
  last_report_ = now;
  return true;
}

void Failures::Resolve(Ordinal ordinal, Client client) {
  const Lock lock(mutex_);
  for (uint64_t i = 0; i < table_.size(); ++i) {
    Failure& failure = table_[i];
    if (failure.outcome == Outcome::kRetrying && failure.client == client &&
        (failure.ordinal == ordinal || failure.request == capture::Request::kPinned)) {
      failure.outcome = Outcome::kRecovered;
      --retrying_;
    }
  }
}

std::optional<Bytes> Failures::RefusedTo(Client client, Ordinal ordinal) {
  const Lock lock(mutex_);
  for (uint64_t i = 0; i < table_.size(); ++i) {
    const Failure& failure = table_[i];
    if (failure.outcome == Outcome::kRetrying && failure.client == client &&
        failure.ordinal == ordinal) {
      return failure.requested;
    }
  }
  return std::nullopt;
}

}  // namespace gpuwatch

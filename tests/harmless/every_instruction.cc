// Writes a ledger one processor instruction at a time, and reads the capture after each one that
// changed it. That is what a kill at that instruction would leave. Each reading must be the whole
// account of some moment within the call that is under way. Argument: the capture's path.
#include <fcntl.h>
#include <sys/mman.h>
#include <x86intrin.h>

#include <csignal>
#include <cstring>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "interpose/ledger/ledger.h"
#include "report/reader/ledger_copy.h"

namespace gpuwatch {
namespace {

using capture::Layer;
using Numbers = std::vector<int64_t>;
using Account = std::map<std::string, Numbers>;

// Site N has the API N. Even ones make tensors, and odd ones allocate from the driver.
struct LedgerEntry {
  int site;
  int64_t address;
  Bytes bytes;  // negative for a free
};
std::vector<LedgerEntry> changes;
std::map<std::pair<int, int64_t>, LedgerEntry> live;  // by kind and address

// Each allocation is its tick, the bytes held before it, and its size.
Numbers SamplesOf(const std::vector<Numbers>& allocations, size_t most) {
  size_t each = 1;
  while (allocations.size() > each * most) each *= 2;
  Numbers samples;
  for (size_t i = 0; i < allocations.size(); ++i) {
    const Numbers& one = allocations[i];
    if (i % each == 0) samples.insert(samples.end(), {one[0], INT64_MAX, 0, 0});
    samples.end()[-3] = std::min(samples.end()[-3], one[1]);
    samples.end()[-2] = std::max(samples.end()[-2], one[1] + one[2]);
    samples.end()[-1] = std::max(samples.end()[-1], one[2]);
  }
  return samples;
}

std::string Name(const char* part, int64_t number) { return part + std::to_string(number); }

// The account after so many changes, worked out from nothing but the list of them.
Account Expected(int64_t ticks) {
  Account account;
  std::map<int, Numbers> sites;  // bytes, blocks, most bytes, bytes ever, blocks ever
  std::map<int, std::vector<Numbers>> by_site;
  std::vector<Numbers> by_kind[2];
  Bytes held[2] = {};
  Bytes peak[2] = {};
  for (int64_t tick = 1; tick <= ticks; ++tick) {
    const auto [number, address, bytes] = changes[tick - 1];
    const int kind = number % 2;
    Numbers& site = sites.try_emplace(number, 5).first->second;
    if (bytes > 0) {
      by_site[number].push_back({tick, site[0], bytes});
      by_kind[kind].push_back({tick, held[kind], bytes});
      site = {site[0], site[1] + 1, std::max(site[2], site[0] + bytes), site[3] + bytes,
              site[4] + 1};
      account[Name("block ", address + kind)] = {number, bytes, tick};
    } else {
      --site[1];
      account.erase(Name("block ", address + kind));
    }
    site[0] += bytes;
    held[kind] += bytes;
    if (held[kind] > peak[kind]) {
      peak[kind] = held[kind];
      account[Name("peak ", kind)] = {held[kind], tick};
      for (const auto& [other, totals] : sites) {
        account[Name("site at peak ", 10 * other + kind)] = {totals[0]};
      }
    }
    account["recent"].insert(account["recent"].end(), {number, address, bytes});
  }
  for (const auto& [number, totals] : sites) {
    account[Name("site ", number)] = totals;
    if (totals[4] > 1) account[Name("history ", number)] = SamplesOf(by_site[number], 32);
  }
  for (const int kind : {0, 1}) {
    account[Name("held ", kind)] = {held[kind]};
    account[Name("timeline ", kind)] = SamplesOf(by_kind[kind], 512);
  }
  std::erase_if(account, [](const auto& part) { return part.second == Numbers{0}; });
  return account;
}

template <int N>
Numbers SamplesOf(const capture::Series<N>& series) {
  Numbers samples;
  for (uint64_t i = 0; i << series.shift < series.allocations; ++i) {
    const capture::Sample& one = series.samples[i];
    samples.insert(samples.end(), {int64_t(one.tick), one.floor, one.ceiling, one.largest});
  }
  return samples;
}

Account Found(const LedgerCopy& copy) {
  Account account;
  for (const capture::Block& block : copy.blocks) {
    const int64_t number = copy.sites[block.site].api;
    Numbers& found = account[Name("block ", int64_t(block.address) + number % 2)];
    found.insert(found.end(), {number, block.bytes, int64_t(block.tick)});
  }
  Numbers recent;
  for (const capture::LedgerEntry& change : copy.recent) {
    recent.insert(recent.end(),
                  {copy.sites[change.site].api, int64_t(change.address), change.bytes});
  }
  if (!recent.empty()) account["recent"] = recent;
  for (const int kind : {0, 1}) {
    const capture::Peak& peak = copy.totals.peaks[kind];
    if (peak.bytes > 0) account[Name("peak ", kind)] = {peak.bytes, int64_t(peak.tick)};
    account[Name("held ", kind)] = {copy.totals.held[kind]};
    account[Name("timeline ", kind)] = SamplesOf(copy.totals.timelines[kind]);
    for (const capture::Site& site : copy.sites) {
      const capture::Holding share =
          site.changed_tick <= peak.tick ? site.live : site.at_peak[kind];
      account[Name("site at peak ", 10 * site.api + kind)] = {share.bytes};
    }
  }
  for (const capture::Site& site : copy.sites) {
    if (site.allocated.count == 0 && site.live.count == 0) continue;
    account[Name("site ", site.api)] = {site.live.bytes, site.live.count, site.peak_bytes,
                                        site.allocated.bytes, site.allocated.count};
    if (site.history != 0) {
      account[Name("history ", site.api)] = SamplesOf(copy.histories[site.history - 1]);
    }
  }
  std::erase_if(account, [](const auto& part) { return part.second == Numbers{0}; });
  return account;
}

const char* path = nullptr;
const char* mapped = nullptr;
std::string last_read;
uint64_t ticks_before_call = 0;
int readings = 0;
int frozen_readings = 0;

[[noreturn]] void Fail(const std::string& why) {
  std::cerr << "in the call after tick " << ticks_before_call << ": " << why << '\n';
  _exit(1);
}

void Compare(const LedgerCopy& copy) {
  static std::map<uint64_t, Account> known;
  const uint64_t ticks = copy.totals.ticks;
  if (ticks > changes.size()) Fail("the capture has changes that never were");
  const Account& expected = known.contains(ticks) ? known[ticks] : known[ticks] = Expected(ticks);
  const Account found = Found(copy);
  if (found == expected) return;
  const auto [ours, theirs] = std::ranges::mismatch(found, expected);
  Fail("wrong " + (ours != found.end() ? ours->first : theirs->first));
}

// The ledger never calls malloc, so this may.
void ReadCapture(int /*signal*/) {
  const std::string_view now = {mapped, reinterpret_cast<const capture::Header*>(mapped)->size};
  if (now == last_read) return;
  last_read = now;
  ++readings;
  CaptureFile file(path);
  const LedgerCopy copy = CopyLedger(file, file.header().states[capture::kLive].ledgers[0]);
  if (!copy.exact || copy.totals.ticks < ticks_before_call) Fail("a finished call is missing");
  Compare(copy);
  if (const uint64_t offset = file.header().states[capture::kLatestOom].ledgers[0]) {
    const LedgerCopy frozen = CopyLedger(file, offset);
    if (frozen.exact) Compare(frozen);
    frozen_readings += !frozen.exact;
  }
}

bool stepping = false;

void Run(const std::function<void()>& call) {
  constexpr uint64_t kTrapAfterEachInstruction = 0x100;
  if (stepping) __writeeflags(__readeflags() | kTrapAfterEachInstruction);
  call();
  __writeeflags(__readeflags() & ~kTrapAfterEachInstruction);
  ticks_before_call = changes.size();
}

void ExpectFree(int kind, int64_t address) {
  if (auto gone = live.extract({kind, address})) {
    changes.push_back({gone.mapped().site, address, -gone.mapped().bytes});
  }
}

void Allocate(Ledger& ledger, int site, int64_t address, Bytes bytes) {
  const int kind = site % 2;
  ExpectFree(kind, address);
  changes.push_back(live[{kind, address}] = {site, address, bytes});
  const SiteKey key = {.api = static_cast<capture::TextId>(site),
                       .layer = kind == 0 ? Layer::kTensor : Layer::kDevice};
  Run([&] {
    kind == 0 ? void(ledger.AllocateTensor(key, address, bytes, 1))
              : ledger.Allocate(key, address, bytes, /*context=*/1, 1);
  });
}

void Free(Ledger& ledger, int kind, int64_t address) {
  ExpectFree(kind, address);
  Run([&] { kind == 0 ? ledger.FreeTensor(address, 1) : ledger.Free(address, 0); });
}

// New sites, their histories and peaks, a tensor at its segment's address, one that replaces
// another whose free was never seen, the free of one that never was, and a context's end.
void EveryKindOfChange(Ledger& ledger) {
  Allocate(ledger, 1, 1000, 900);
  Allocate(ledger, 2, 1000, 10);
  Allocate(ledger, 2, 1100, 20);
  Allocate(ledger, 4, 1200, 30);
  Free(ledger, 0, 1000);
  Free(ledger, 0, 7770);
  Allocate(ledger, 4, 1100, 5);
  Allocate(ledger, 1, 2000, 700);
  Allocate(ledger, 3, 2000, 800);
  Allocate(ledger, 2, 2000, 50);
  Free(ledger, 0, 1200);
  Free(ledger, 1, 1000);
  Free(ledger, 0, 2000);
  ExpectFree(1, 2000);
  Run([&] { ledger.FreeContext(1); });
}

// The 33rd allocation of a site merges the samples of its history, and the 513th of a kind those of
// the timeline. Site 6 folds them from the tail, and site 5 makes them directly.
void MergesOfSamples(Ledger& ledger) {
  for (const int site : {6, 5}) {
    const auto made = [&](const LedgerEntry& change) {
      return change.bytes > 0 && change.site % 2 == site % 2;
    };
    for (int count = 1; std::ranges::count_if(changes, made) < (site == 6 ? 514 : 40); ++count) {
      stepping = count == 33 || count == 34 || std::ranges::count_if(changes, made) >= 512;
      Allocate(ledger, site, 3000 + count % 7 * 10, 1 + count * 37 % 101);
      Run([&] { (void)ledger.ticks(); });
    }
  }
}

// The second time, the frozen copy holds an older state that is being written over.
void Freezes(Ledger& ledger) {
  for (const bool second : {false, true}) {
    Allocate(ledger, 2, 1100, 7 + second);
    stepping = second;
    Run([&] { ledger.Freeze(capture::kLatestOom); });
  }
}

}  // namespace
}  // namespace gpuwatch

int main(int /*argc*/, char** argv) {
  using namespace gpuwatch;  // NOLINT(google-build-namespaces)
  path = argv[1];
  auto& store = *NewImmortal<capture::Store>([](const char* reason) { Fail(reason); });
  void* data = store.Allocate(sizeof(capture::Ledger), store.header().states[0].ledgers[0]);
  store.Persist(Path().Add("%s", path));
  mapped = static_cast<char*>(
      mmap(nullptr, 1 << 30, PROT_READ, MAP_SHARED, open(path, O_RDONLY), /*offset=*/0));
  Ledger ledger(store, 0, *static_cast<capture::Ledger*>(data));
  signal(SIGTRAP, ReadCapture);
  stepping = true;
  EveryKindOfChange(ledger);
  Freezes(ledger);
  MergesOfSamples(ledger);
  std::cout << readings << ' ' << frozen_readings << '\n';
}

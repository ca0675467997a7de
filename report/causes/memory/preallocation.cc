#include "absl/strings/str_format.h"
#include "report/causes/causes.h"
#include "report/libraries/table.h"
#include "report/prose/words.h"

namespace gpuwatch {
namespace {

// Libraries that do this take three quarters of the card or more by default.
constexpr double kMostOfTheCard = 0.5;
// A model's masks and tables are usually far smaller than this share of the card.
constexpr double kLargeBuffers = 0.25;

struct Reserver {
  Tag tag;
  const char* action;
  const char* detail;
};
constexpr char kOnlyWhatItUses[] = "before the command, so that it takes only what it uses";
constexpr char kFewerRequests[] =
    "or whatever share leaves room; it then serves fewer requests at once";
constexpr Reserver kReservers[] = {
    {Tag::kTensorFlow, "TF_FORCE_GPU_ALLOW_GROWTH=true", kOnlyWhatItUses},
    {Tag::kJax, "XLA_PYTHON_CLIENT_PREALLOCATE=false", kOnlyWhatItUses},
    {Tag::kSglang, "--mem-fraction-static 0.4", kFewerRequests},
};

std::optional<Claim> ByLibrary(const Facts& facts, const Reserver& reserver) {
  if (facts.now.stack->Has(reserver.tag)) return std::nullopt;
  std::vector<bool> its_own;
  for (const Site& site : facts.memory.sites) {
    its_own.push_back(site.live.bytes > 0 && site.stack->Has(reserver.tag));
  }
  // A server's weights are not a reservation.
  const Blocks blocks = facts.BlocksWhere([&](const capture::Block& block) {
    return its_own[block.site] && facts.phases[block.site] != Phase::kWeights;
  });
  if (facts.Share(Total(blocks)) <= kMostOfTheCard) return std::nullopt;
  return Claim{
      {.cause = Cause::kPreallocation,
       .summary = std::string(LibraryName(reserver.tag)) +
                  " reserved most of the GPU in advance, and left too little for the rest of the "
                  "program.",
       .stack = facts.MainStack(blocks),
       .evidence = {absl::StrFormat(
           "It holds %s of the card's %s. How much of that it uses can't be seen from outside.",
           Size(Total(blocks)), Size(facts.card.gpu.total))},
       .fixes = {reserver.detail == kOnlyWhatItUses
                     ? BeforeCommand(reserver.action, reserver.detail)
                     : Advice{reserver.action, reserver.detail, kSame}},
       .wont_help = "torch.cuda.empty_cache()"},
      Standing::kAvoidable,
      blocks};
}

// The tensors that a model was built or moved with, which are not its parameters.
std::optional<Claim> ByModel(const Facts& facts) {
  const Blocks blocks = facts.BlocksWhere([&](const capture::Block& block) {
    const census::Owner* owner = OwnerOf(facts.memory, block).owner;
    const Phase phase = facts.phases[block.site];
    return owner && owner->model && owner->part == census::ModelPart::kOther &&
           owner->through == census::Through::kReference &&
           (phase == Phase::kWeights ||
            (phase == Phase::kOther &&
             facts.memory.sites[block.site].stack->Has(Tag::kConstructor)));
  });
  if (facts.Share(Total(blocks)) < kLargeBuffers) return std::nullopt;
  const census::Owner& owner = *MainOwner(facts.memory, blocks);
  const Owned& owned = *std::ranges::find(facts.memory.owners, &owner, &Owned::owner);
  Finding finding = {
      .cause = Cause::kPreallocation,
      .summary = "the model sets aside large tensors in advance, such as " + Quoted(owner) + ".",
      .stack = facts.MainStack(blocks),
      .owner = owner.path,
      .evidence = {absl::StrFormat(
          "They aren't its parameters, and they take %s of the card's %s. How much of them it uses "
          "can't be seen from outside.",
          Size(Total(blocks)), Size(facts.card.gpu.total))},
      .fixes = {{"make " + Quoted(owner) + " and any like it no larger than you need",
                 "It is " + Describe(*owned.largest) +
                     ". Lower the setting that gives it those sizes, such as a largest batch or "
                     "length."}},
      .wont_help = "torch.cuda.empty_cache()"};
  return Claim{finding, Standing::kAvoidable, blocks, facts.IsLoading()};
}

}  // namespace

std::optional<Claim> Preallocation(const Facts& facts) {
  if (!facts.IsShort() || facts.now.request == Request::kPinned) return std::nullopt;
  for (const Reserver& reserver : kReservers) {
    if (auto claim = ByLibrary(facts, reserver)) return claim;
  }
  return ByModel(facts);
}

}  // namespace gpuwatch

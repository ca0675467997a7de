#include "tools/simgpu/nccl/communicator.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <ctime>
#include <memory>
#include <tuple>
#include <utility>

#include "interpose/base/hash.h"
#include "tools/simgpu/client/contexts.h"
#include "tools/simgpu/client/driver.h"

namespace gpuwatch::simgpu::nccl {
namespace {

constexpr int kNoColour = -1;

struct UniqueId {
  uint64_t words[16];
};

struct Group {
  int depth = 0;
  std::vector<std::function<Status()>> receives;
};
constinit thread_local Group* group = nullptr;

// What each rank tells all when a communicator is made.
struct Greeting {
  pid_t pid;
  int rank;
  int colour;
  int key;
  CUuuid gpu;
};

uint64_t NewId() {
  static constinit std::atomic<uint64_t> made = 0;
  return Hash().Add(getpid()).Add(time(nullptr)).Add(++made).value();
}

// Takes its memory on the selected GPU.
Status Open(Communicator** result, uint64_t id, int rank, int ranks) {
  auto made = std::make_unique<Communicator>();
  constexpr size_t kCodeBytes = 176 << 20;
  if (LoadCode(kCodeBytes) != CUDA_SUCCESS || OpenHandle(*made, kCommunicatorBytes) != CUDA_SUCCESS)
    return kCudaError;
  made->id = id;
  made->rank = rank;
  made->peers.resize(ranks);
  return Output(result, made.release());
}

Status Greet(Communicator& communicator, int colour, int key,
             std::function<Status(std::vector<Greeting>&)> with_all) {
  Greeting own = {getpid(), communicator.rank, colour, key};
  int device = 0;
  if (SelectedDevice(device) != CUDA_SUCCESS ||
      LoadedDriver().cuDeviceGetUuid(&own.gpu, device) != CUDA_SUCCESS) {
    return kCudaError;
  }
  Message message(sizeof(own));
  memcpy(message.data(), &own, sizeof(own));
  std::vector<Communicator::Expected> expected;
  for (int peer = 0; peer < communicator.ranks(); ++peer) {
    if (const Status status = communicator.Send(peer, kCollectives, message)) return status;
    expected.push_back(communicator.Expect(peer, kCollectives));
  }
  return Finish([expected, with_all = std::move(with_all)] {
    std::vector<Greeting> all(expected.size());
    for (size_t peer = 0; peer < all.size(); ++peer) {
      Message received(sizeof(Greeting));
      if (const Status status = expected[peer].Collect(received)) return status;
      memcpy(&all[peer], received.data(), sizeof(Greeting));
    }
    return with_all(all);
  });
}

Status Join(Communicator** result, uint64_t id, int rank, int ranks) {
  if (result == nullptr || rank < 0 || rank >= ranks) return kInvalidArgument;
  if (const Status status = Open(result, id, rank, ranks)) return status;
  return Greet(**result, 0, 0, [joined = *result](std::vector<Greeting>& all) {
    for (const Greeting& peer : all) {
      joined->peers[peer.rank].pid = peer.pid;
      if (peer.rank != joined->rank &&
          memcmp(&peer.gpu, &all[joined->rank].gpu, sizeof(CUuuid)) == 0) {
        return Fail(kInvalidUsage, "Duplicate GPU detected: two ranks are on the same GPU");
      }
    }
    return kSuccess;
  });
}

}  // namespace

Status Communicator::Send(int to, Channel channel, const Message& message) {
  if (Post({id, rank, to, 2 * peers[to].sent[channel]++ + channel}, message)) return kSuccess;
  return Fail(kSystemError, "the simulated GPU couldn't write a message for another rank");
}

Communicator::Expected Communicator::Expect(int from, Channel channel) {
  return {{id, from, rank, 2 * peers[from].expected[channel]++ + channel}, peers[from].pid};
}

// `message` comes in with the size that it should have.
Status Communicator::Expected::Collect(Message& message) const {
  std::optional<Message> received = nccl::Collect(envelope, sender);
  if (!received) return Fail(kRemoteError, "another rank ended before it made this call");
  if (received->size() != message.size()) {
    return Fail(kInvalidUsage, "another rank made a different call, or gave a different size");
  }
  message = std::move(*received);
  return kSuccess;
}

Status Finish(std::function<Status()> receive) {
  if (group == nullptr) return receive();
  group->receives.push_back(std::move(receive));
  return kSuccess;
}

extern "C" {

Status ncclGroupStart() {
  if (group == nullptr) group = new Group;
  ++group->depth;
  return kSuccess;
}

Status ncclGroupEnd() {
  if (group == nullptr) return Fail(kInvalidUsage, "no group has been started");
  if (--group->depth > 0) return kSuccess;
  const std::unique_ptr<Group> ended(std::exchange(group, nullptr));
  for (const auto& receive : ended->receives) {
    if (const Status status = receive()) return status;
  }
  return kSuccess;
}

Status ncclGetUniqueId(UniqueId* id) { return Output(id, UniqueId{{NewId()}}); }

Status ncclCommInitRank(Communicator** communicator, int ranks, UniqueId id, int rank) {
  return Join(communicator, id.words[0], rank, ranks);
}

Status ncclCommInitRankConfig(Communicator** communicator, int ranks, UniqueId id, int rank) {
  return Join(communicator, id.words[0], rank, ranks);
}

Status ncclCommDestroy(Communicator* communicator) {
  if (communicator != nullptr) CloseHandle(*communicator);
  delete communicator;
  return kSuccess;
}

Status ncclCommAbort(Communicator* communicator) { return ncclCommDestroy(communicator); }

Status ncclCommInitAll(Communicator** communicators, int ranks, const int* devices) {
  if (communicators == nullptr || ranks < 1) return kInvalidArgument;
  int original = 0;
  if (EnsureContext() != CUDA_SUCCESS || SelectedDevice(original) != CUDA_SUCCESS) {
    return kCudaError;
  }
  const uint64_t id = NewId();
  int made = 0;
  while (made < ranks && SelectDevice(devices == nullptr ? made : devices[made]) == CUDA_SUCCESS &&
         Open(&communicators[made], id, made, ranks) == kSuccess) {
    ++made;
  }
  SelectDevice(original);
  if (made == ranks) return kSuccess;
  while (made > 0) ncclCommDestroy(communicators[--made]);
  return kCudaError;
}

Status ncclCommSplit(Communicator* parent, int colour, int key, Communicator** result) {
  if (parent == nullptr || result == nullptr) return kInvalidArgument;
  *result = nullptr;
  const uint64_t id = Hash().Add(parent->id).Add(++parent->splits).Add(colour).value();
  if (colour != kNoColour) {
    if (const Status status = Open(result, id, 0, 0)) return status;
  }
  return Greet(*parent, colour, key, [=, part = *result, own = parent->rank](auto& all) {
    if (part == nullptr) return kSuccess;
    std::ranges::sort(all, {}, [](const Greeting& peer) { return std::tie(peer.key, peer.rank); });
    for (const Greeting& peer : all) {
      if (peer.rank == own) part->rank = part->ranks();
      if (peer.colour == colour) part->peers.push_back({peer.pid});
    }
    return kSuccess;
  });
}

Status ncclCommCount(const Communicator* communicator, int* ranks) {
  return communicator == nullptr ? kInvalidArgument : Output(ranks, communicator->ranks());
}

Status ncclCommUserRank(const Communicator* communicator, int* rank) {
  return communicator == nullptr ? kInvalidArgument : Output(rank, communicator->rank);
}

}  // extern "C"
}  // namespace gpuwatch::simgpu::nccl

#include "interpose/tracker/story.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "interpose/base/clock.h"

namespace gpuwatch {

void Story::Add(capture::Event event, const char* name, const char* value, uint64_t repeat_key) {
  char thread_name[16] = {};
  prctl(PR_GET_NAME, thread_name);
  event.has_value = value != nullptr;
  event.thread_id = syscall(SYS_gettid);
  event.count = 1;
  event.time = Now();
  const Lock lock(mutex_);
  // A limit for each kind, so that a flood of one can't crowd out a violation.
  uint32_t& count = counts_[static_cast<int>(event.kind)];
  if (count == capture::kMaxEventsOfAKind) return store_.SetFlag(capture::kCutStory);
  ++count;
  event.name = stacks_.Intern(name);
  event.value = value ? stacks_.Intern(value) : 0;
  event.thread_name = stacks_.Intern(thread_name);
  if (!events_.Append(event) || repeat_key == 0) return;
  if (uint32_t* index = repeatable_.Insert(repeat_key)) *index = events_.size() - 1;
}

bool Story::Repeat(uint64_t repeat_key) {
  const Lock lock(mutex_);
  const uint32_t* index = repeatable_.Find(repeat_key);
  if (index) ++events_[*index].count;
  return index ||
         counts_[static_cast<int>(capture::EventKind::kSelection)] == capture::kMaxEventsOfAKind;
}

}  // namespace gpuwatch

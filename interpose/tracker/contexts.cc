#include "interpose/tracker/contexts.h"

namespace gpuwatch {
namespace {

uint64_t KeyOf(CUcontext handle) { return reinterpret_cast<uintptr_t>(handle); }

}  // namespace

uint32_t Contexts::IdOf(CUcontext handle, Ordinal ordinal) {
  if (!any_created_) return PrimaryId(ordinal);
  const Lock lock(mutex_);
  const Context* context = created_.Find(KeyOf(handle));
  return context ? context->id : PrimaryId(ordinal);
}

bool Contexts::SetPrimary(Ordinal ordinal, bool active) {
  const Lock lock(mutex_);
  if (primary_[IndexOf(ordinal)].exchange(active) == active) return false;
  header_.gpus[IndexOf(ordinal)].contexts += active ? 1 : -1;
  return true;
}

void Contexts::Add(CUcontext handle, Ordinal ordinal) {
  const Lock lock(mutex_);
  any_created_ = true;
  if (Context* context = created_.Insert(KeyOf(handle))) *context = {ordinal, ++last_id_, 1};
  ++header_.gpus[IndexOf(ordinal)].contexts;
}

void Contexts::Attach(CUcontext handle) {
  const Lock lock(mutex_);
  if (Context* context = created_.Find(KeyOf(handle))) ++context->references;
}

std::optional<Contexts::Context> Contexts::Release(CUcontext handle, bool all_references) {
  const Lock lock(mutex_);
  Context* found = created_.Find(KeyOf(handle));
  if (!found || (--found->references > 0 && !all_references)) return std::nullopt;
  const Context context = *found;
  created_.Erase(found);
  --header_.gpus[IndexOf(context.ordinal)].contexts;
  return context;
}

}  // namespace gpuwatch

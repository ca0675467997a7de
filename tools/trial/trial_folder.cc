#include "tools/trial/trial_folder.h"

#include <sys/file.h>

#include <system_error>

#include "report/reader/default_folder.h"
#include "tools/layer/descriptor.h"
#include "tools/layer/layer.h"
#include "tools/simgpu/machine_files.h"

namespace gpuwatch::trial {
namespace {

namespace fs = std::filesystem;

void Remove(const fs::path& folder) {
  std::error_code error;
  if (const fs::path state = fs::read_symlink(folder / TrialFolder::kStateLink, error); !error) {
    fs::remove(state, error);
    fs::remove_all(simgpu::MachineFolder(state), error);
  }
  layer::RemoveTree(folder);
  // The link by which `gpuwatch report` would find the run.
  fs::remove(folder.parent_path().parent_path() / folder.filename(), error);
}

}  // namespace

TrialFolder::TrialFolder() {
  const fs::path all = SideFolder("fit");
  // Otherwise a folder could be taken for abandoned before it is locked.
  const layer::Descriptor turn(all.c_str(), O_RDONLY);
  flock(*turn, LOCK_EX);
  for (const fs::path& folder : std::vector<fs::path>(fs::directory_iterator(all), {})) {
    const layer::Descriptor other(folder.c_str(), O_RDONLY);
    if (flock(*other, LOCK_EX | LOCK_NB) == 0) Remove(folder);
  }
  std::string folder = all / "fit-XXXXXX";
  if (!mkdtemp(folder.data())) {
    throw std::system_error(errno, std::generic_category(), "can't prepare a run in " + folder);
  }
  path_ = folder;
  lock_ = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  flock(lock_, LOCK_EX);
}

void TrialFolder::Renew(const simgpu::Spec& spec) const {
  for (const fs::path& path : std::vector<fs::path>(fs::directory_iterator(path_), {})) {
    // The command keeps its output open.
    if (path == output()) {
      fs::resize_file(path, 0);
    } else if (fs::is_regular_file(fs::symlink_status(path))) {
      fs::remove(path);
    }
  }
  const fs::path state = fs::read_symlink(path_ / kStateLink);
  const std::string fresh = simgpu::CreateStateFile(spec, state.parent_path());
  fs::rename(fresh, state);
  fs::remove_all(simgpu::MachineFolder(fresh));
}

TrialFolder::~TrialFolder() {
  Remove(path_);
  close(lock_);
}

}  // namespace gpuwatch::trial

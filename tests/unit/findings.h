// What the tests of causes and of advice ask of a list of findings.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "tests/unit/program_builder.h"

namespace gpuwatch {

using census::Through;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;
using Addresses = ProgramBuilder::Addresses;

inline std::vector<std::string> Ids(const std::vector<Finding>& findings) {
  std::vector<std::string> ids;
  ids.reserve(findings.size());
  for (const Finding& finding : findings) ids.push_back(IdOf(finding.cause));
  return ids;
}

inline std::string First(const std::vector<Finding>& findings) {
  return findings.empty() ? "" : IdOf(findings[0].cause);
}

// All of the first finding's advice, in its order.
inline std::string AdviceIn(const std::vector<Finding>& findings) {
  std::string text;
  for (const Advice& fix : findings.at(0).fixes) text += fix.action + "\n" + fix.detail + "\n";
  return text;
}

}  // namespace gpuwatch

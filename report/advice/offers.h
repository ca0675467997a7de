// Each piece of advice says when it applies and what it would free. The rest is never shown.
#pragma once

#include <string>
#include <vector>

#include "report/analysis/facts.h"
#include "report/source/patches.h"

namespace gpuwatch {

using AdviceList = std::vector<Advice>;
using enum Effect;

void Append(AdviceList& fixes, const AdviceList& more);

// Every finding goes through this. It keeps the fixes that apply and could close the gap, in their
// order. Where none could by itself, all that apply stay, since several together may. The line to
// change becomes that of the first.
void Choose(Finding& finding, Bytes gap = 0);

// "callee(a=1)", which sets those keywords in `call` if that was found.
Advice WithKeywords(const std::string& callee, const std::optional<python::Call>& call,
                    const python::Keywords& keywords, const std::string& detail, Effect effect);
// The same for the program's TrainingArguments.
Advice InTrainingArguments(const Facts& facts, const python::Keywords& keywords,
                           const std::string& detail, Effect effect);
// For the call of torch.load on this stack.
Advice LoadOntoCpu(const Stack& stack, const std::string& detail);
// Around the user's line that calls the model on this stack.
Advice WithoutGradients(const Stack& stack, const std::string& detail);
// Before a stack's line, in a rank of a job.
Advice SelectOwnGpu(const Stack& stack, const std::string& detail);

// Below compute capability 8.0 there is no fused attention for bfloat16, so it can take more
// memory than float32. An unknown card gets the type that every card has.
bool HasBfloat16(const Facts& facts);
// "torch.bfloat16" or "torch.float16".
std::string HalfType(const Facts& facts);
// "which halves float32 weights", or where their type isn't known, "if ...".
std::string WhichHalves(const Facts& facts, const std::string& what);

// The variable from which PyTorch's allocator took its options, or the one that every release
// reads.
std::string AllocatorVariable(const Process& process);
// It keeps the allocator's other options.
Advice WithExpandableSegments(const Process& process);

// For a data set that was put on the GPU whole.
Advice MoveInBatches();
// For the causes of which a failed run can't say how much more the program needs.
Advice AskFit();

}  // namespace gpuwatch

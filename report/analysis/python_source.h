// Just enough reading of Python to tell code from comments and strings.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "report/model/stack.h"

namespace gpuwatch {

std::vector<Statement> StatementsOf(const Source& source);

// Whether any of the user's files on a stack has this text, outside comments and strings.
bool UserCodeHas(const Stack& stack, std::string_view text);
// Whether the frame's own line has any of these.
bool LineHas(const Frame* frame, std::initializer_list<std::string_view> texts);
// Whether the frame's line is in a block whose header starts with one of these.
bool IsWithin(const Frame& frame, std::initializer_list<std::string_view> headers);
// Of these texts, the last that a statement before the line has, in the same function. Or empty.
std::string_view LastBefore(const Frame& frame, std::initializer_list<std::string_view> texts);
// False only if the source shows that nothing on the stack loops over batches or calls of a model.
bool MayBeInLoop(const Stack& stack);
// Whether a statement with this text comes after the line, in its own block or one around it.
bool IsFollowedBy(const Frame& frame, std::string_view text);

}  // namespace gpuwatch

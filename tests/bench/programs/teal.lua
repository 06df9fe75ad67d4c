-- The Teal compiler checks and compiles its own source: teal.lua CHECKOUT.

package.path = arg[1] .. "/?.lua"
local tl = require "tl"

local result = assert(tl.process(arg[1] .. "/tl.tl"))
print(#result.syntax_errors, #result.type_errors, #tl.pretty_print_ast(result.ast, "5.4"))

-- The Fennel compiler compiles its own source: fennel.lua CHECKOUT.

local fennel = dofile(arg[1] .. "/bootstrap/fennel.lua")

for _, module in ipairs { "utils", "view", "parser", "friend", "compiler", "specials", "repl" } do
  local file <close> = assert(io.open(arg[1] .. "/src/fennel/" .. module .. ".fnl"))
  local code = fennel.compileString(file:read("a"), { filename = module, allowedGlobals = false })
  print(module, load(code) ~= nil)
end

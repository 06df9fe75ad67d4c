local check = require "check"
local values = check.values

values(_G._G, _ENV, _VERSION)(_G, _G, "Lua 5.4")
answer = 42
do
  local _ENV = { answer = 1 }
  other = answer + 1
  values(_ENV.other, print)(2, nil)
end
values(answer, other)(42, nil)

local function within(_ENV) return answer end
values(within { answer = "a" }, within {})("a", nil)

local sandbox = setmetatable({}, { __index = { inherited = 5 } })
load("made = inherited + 1", "sandboxed", "t", sandbox)()
values(sandbox.made, made)(6, nil)
check.raises("attempt to index a nil value (upvalue '_ENV')", load("return x", "none", "t", nil))

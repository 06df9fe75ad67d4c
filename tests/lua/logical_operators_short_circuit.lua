local check = require "check"
local log = check.log()
local function note(name, value) log(name) return value end

check.values(nil and 1, false or nil, 0 and "", false and nil, not 0, not nil)(nil, nil, "", false, false, true)
check.equal(note("a", false) and note("b", 1) or note("c", 2) or note("d", 3), 2)
check.equal(log(), "a c")

-- As a value and as a condition, an expression agrees with its definition.
local function both(x, y) if x then return y end return x end
local function either(x, y) if x then return x end return y end
local samples = { nil, false, 1 }
for i = 0, 26 do
  local a, b, c = samples[i % 3 + 1], samples[i // 3 % 3 + 1], samples[i // 9 + 1]
  check.values(a and b or c, a or b and c, not (a or b) and c, (a == b) and c)(
    either(both(a, b), c), either(a, both(b, c)), both(not either(a, b), c), both(a == b, c))
  local taken = false
  if (a or not b) and not (b and c) then taken = true end
  check.equal(taken, not not both(either(a, not b), not both(b, c)))
end

local check = require "check"
local max, min = math.maxinteger, math.mininteger

local function steps(first, last, step)
  local seen = {}
  for i = first, last, step or 1 do
    seen[#seen + 1] = i
    if #seen == 4 then break end
  end
  return check.values(table.unpack(seen))
end

steps(1, 3)(1, 2, 3)
steps(3, 1)()
steps(3, 1, -2)(3, 1)
steps(1, 2.9)(1, 2)
steps(-1, -2.9, -1)(-1, -2)
steps(1.0, 2)(1.0, 2.0)
steps(1, 2, 0.5)(1.0, 1.5, 2.0)
steps(max - 1, max)(max - 1, max)
steps(min + 1, min, -1)(min + 1, min)
steps(min, max, max)(min, -1, max - 1)
steps(max, min, min)(max, -1)
steps(max, math.huge)(max)
steps(1, -math.huge)()
steps(1, 0 / 0)()

local rounds, limit = 0, 3
for i = 1, limit do
  i, limit, rounds = i * 10, 100, rounds + 1
end
check.equal(rounds, 3)

check.fails("for i = 1, 2, 0 do end", "'for' step is zero")
check.fails("for i = {}, 2 do end", "'for' initial value")
check.fails("for i = 1, nil do end", "'for' limit")
check.fails("for i = 1, 2, true do end", "'for' step")

local check = require "check"
local log = check.log()

for i = 1, 3 do
  for j = 1, 3 do
    if j == 2 then goto continue end
    if i == 3 then goto done end
    local label = i .. j
    log(label)
    ::continue::
  end
end
::done::
check.equal(log(), "11 13 21 23")

local n = 0
repeat
  local finished = n == 2
  n = n + 1
until finished
while true do
  n = n * 2
  if n > 20 then break end
end
check.equal(n, 24)

-- A backward jump makes a fresh local.
local getters = {}
do
  ::again::
  local value
  log(tostring(value))
  value = #getters
  getters[#getters + 1] = function() return value end
  if #getters < 2 then goto again end
end
check.values(getters[1](), getters[2](), log())(0, 1, "nil nil")

check.rejects("goto nowhere", "no visible label 'nowhere' for <goto> at line 1")
check.rejects("do ::inner:: end goto inner", "no visible label 'inner'")
check.rejects("::outer:: local f = function() goto outer end", "no visible label 'outer'")
check.rejects("goto last local x ::last:: print(x)", "jumps into the scope of local 'x'")
check.rejects("repeat goto last local x ::last:: until x", "jumps into the scope of local 'x'")
check.rejects("::twice:: do ::twice:: end", "label 'twice' already defined on line 1")
check.rejects("break", "break outside loop at line 1")

local check = require "check"

local function depth()
  local level = 1
  while debug.getinfo(level + 1, "l") do level = level + 1 end
  return level
end

local even, odd
function even(n, ...) if n == 0 then return depth(), ... end return odd(n - 1, ...) end
function odd(n, ...) return even(n - 1, ...) end
check.values(even(100, "a", nil))(even(0), "a", nil)

local callable = setmetatable({}, { __call = function(self, n)
  if n == 0 then return (depth()) end
  return self(n - 1)
end })
check.equal(callable(100), callable(0))

-- A tail call closes the upvalues of the frame that it replaces.
local function apply(getter, ...) return getter(), ... end
local function leave() local kept = "kept" return apply(function() return kept end, 1, 2) end
check.values(leave())("kept", 1, 2)
check.values((function() return select(2, "a", "b", "c") end)())("b", "c")

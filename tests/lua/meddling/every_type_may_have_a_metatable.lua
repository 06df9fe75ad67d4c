-- Gives each type metamethods of every wrong kind, and then uses its values.
local check, meddle = require "check", require "meddle"

local EVENTS = {}
for name in ("index newindex call add unm concat len lt le eq close gc mode name tostring pairs metatable")
  :gmatch("%a+") do
  EVENTS[#EVENTS + 1] = "__" .. name
end

local USES = {
  function(x) return x.field, x[1], x:method() end,
  function(x) x.field, x[1] = nil, nil end,
  function(x) return x(1) end,
  function(x) return x + 1, -x end,
  function(x) return #x, x .. "text" end,
  function(x) return x == {}, x < x, x <= 1 end,
  function(x) local _ <close> = x end,
  function(x) for _ in pairs(x) do break end end,
  function(x) for _ in x, x, x, x do break end end,
  function(x) return tostring(x), string.rep(x) end,
  function(x) return table.unpack(x, 1, 2), table.concat(x, x, 1, 2) end,
}

local pcall, setmetatable = pcall, debug.setmetatable
local failures, runs = 0, 0
math.randomseed(54)
for kind = 1, meddle.KINDS do
  for _ = 1, 4 do
    local value, meta = meddle.value(kind), {}
    for _, event in ipairs(EVENTS) do meta[event] = meddle.value() end
    -- A chain of __call that leads back to its own type ends only with the stack.
    if type(meta.__call) == type(value) then meta.__call = nil end
    local original = debug.getmetatable(value)
    setmetatable(value, meta)
    for i = 1, #USES do runs, failures = runs + 1, failures + (pcall(USES[i], value) and 0 or 1) end
    setmetatable(value, original)
  end
end
assert(0 < failures and failures < runs)
check.equal(("still"):upper(), "STILL")

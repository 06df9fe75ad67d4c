-- Stores fresh objects into old ones, by every route, between small steps of the collector.
local check = require "check"

for _, mode in ipairs { "incremental", "generational" } do
  if mode == "incremental" then collectgarbage(mode, 100, 100, 8) else collectgarbage(mode) end
  local old, list, moved, shaped = {}, {}, {}, {}
  local set, get = (function()
    local closed
    return function(value) closed = value end, function() return closed end
  end)()
  local patched = load("local slot return function() return slot end")()
  local swap = coroutine.wrap(function(held)
    while true do held = coroutine.yield(held) end
  end)
  local function abandoned(n)
    local getter
    coroutine.wrap(function()
      local value = { n }
      getter = function() return value end
      coroutine.yield()
    end)()
    return getter
  end
  collectgarbage()

  for n = 1, 30 do
    old.field, old[n], old[{ n }] = { n }, "text" .. n, n
    rawset(old, "raw", { n })
    table.insert(list, 1, { n })
    table.move({ { n } }, 1, 1, n, moved)
    setmetatable(shaped, { __index = { n } })
    set { n }
    debug.setupvalue(patched, 1, { n })
    old.getter = abandoned(n)
    collectgarbage "step"
    collectgarbage "step"
    check.values(old.field[1], old.raw[1], list[1][1], moved[n][1], shaped[1], get()[1], patched()[1],
      old.getter()[1], swap({ n })[1])(n, n, n, n, n, n, n, n, n)
  end
  collectgarbage()
  for n = 1, 30 do check.values(old[n], list[31 - n][1], moved[n][1])("text" .. n, n, n) end
  for key, value in pairs(old) do assert(type(key) ~= "table" or key[1] == value) end
end

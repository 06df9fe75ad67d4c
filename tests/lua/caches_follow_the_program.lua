-- The VM caches a metatable's __index, and learns which fields a constructor's tables get.
local check = require "check"

-- Every way to change __index shows at the next access.
local one, two = { name = function() return 1 end }, { name = function() return 2 end }
local key = "__index"
for _, change in ipairs {
  function(meta, to) meta.__index = to end,
  function(meta, to) meta[key] = to end,
  function(meta, to) rawset(meta, key, to) end,
  function(_ENV, to) __index = to end,
  function(meta, to) meta[#meta + 1], meta.__index = to, to end,
  function(meta, to) meta.__index = function(_, name) return to[name] end end,
} do
  local meta = {}
  local object = setmetatable({}, meta)
  for round = 1, 12 do
    local class = round // 3 % 2 == 0 and one or two
    change(meta, class)
    check.values(object:name(), object.name, object:name())(class.name(), class.name, class.name())
  end
  meta.__index = false
  check.raises("attempt to index", function() return object.name end)
  meta.__index = nil
  check.equal(object.name, nil)
end

-- So does the collector's clearing of it.
local meta = setmetatable({}, { __mode = "v" })
local object = setmetatable({}, meta)
local function inherit()
  local class = { field = 1 }
  meta.__index = class
  return object.field + object.field + class.field
end
check.equal(inherit(), 3)
collectgarbage()
check.equal(object.field, nil)

-- A constructor whose tables change their shape gives each just what was stored, with its list in order.
local function new() return {} end
math.randomseed(54)
for _ = 1, 12 do
  local fields, items = math.random(0, 18), math.random(0, 9)
  for _ = 1, 30 do
    local made, count = new(), 0
    check.equal(next(made), nil)
    for i = 1, items do made[i] = i end
    for i = 1, fields do made["field" .. i] = items + i end
    for index, value in pairs(made) do
      count = count + 1
      check.equal(index, count <= items and count or "field" .. value - items)
    end
    check.values(count, #made)(fields + items, items)
  end
end

-- A float that is handed from one instruction to the next is the one in the variable.
local function chain(a, b)
  local c = a * b
  local d = c - a
  d = d + c
  local e = b / d
  if e > 0.25 then e = e * 2 else e = 1 - e end
  return c, d, e, (a + 0.5) * (b + 1) + c
end
for _ = 1, 3 do
  check.values(chain(2.0, 3))(6.0, 10.0, 0.6, 16.0)
  check.values(chain(4, 2))(8, 12, 1 - 2 / 12, 21.5)
end

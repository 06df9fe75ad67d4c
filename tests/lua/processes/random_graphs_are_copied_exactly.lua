-- Seeded graphs of tables and closures come back with the same structure.
local check, process = require "check", require "process"

math.randomseed(4)
local random = math.random

local function scalar()
  local kinds = { random(0), random() + 0.5, random(2) == 1, ("s"):rep(random(0, 60)), "k" .. random(200) }
  return kinds[random(#kinds)]
end

local function graph(size)
  local nodes = {}
  local function any() return random(3) == 1 and nodes[random(size)] or scalar() end
  for i = 1, size do
    local held
    nodes[i] = i > 1 and random(5) == 1 and function() return held end or {}
  end
  for _, node in ipairs(nodes) do
    if type(node) == "function" then
      debug.setupvalue(node, 1, any())
    else
      local is_uniform = random(4) == 1
      for i = 1, random(0, 9) do node[i] = is_uniform and random(0) or any() end
      for _ = 1, random(0, 9) do node[scalar()] = any() end
      for key in pairs(node) do
        if random(6) == 1 then node[key] = nil end
      end
      local other = nodes[random(size)]
      if random(4) == 1 and type(other) == "table" then setmetatable(node, other) end
    end
  end
  return nodes[1]
end

local function compare(original, copy, twins)
  if type(original) ~= "table" and type(original) ~= "function" then
    return check.equal(copy, original)
  end
  if twins[original] or twins[copy] then return assert(rawequal(twins[original], copy)) end
  assert(not rawequal(original, copy))
  twins[original], twins[copy] = copy, original
  if type(original) == "function" then return compare(original(), copy(), twins) end
  for key, value in next, original do compare(value, rawget(copy, key), twins) end
  for key in next, copy do assert(rawget(original, key) ~= nil) end
  -- The copy's hash part must also take new keys.
  for i = 1, 3 do rawset(copy, "added" .. i, i) end
  for key in next, original do assert(rawget(copy, key) ~= nil) end
  compare(getmetatable(original), getmetatable(copy), twins)
end

for size = 1, os.getenv("VMLUA_GC_STRESS") and 20 or 300 do
  local original = graph(size)
  process.send(1, original)
  compare(original, process.receive(), {})
end

-- Exercises dkjson, and prints nothing that depends on the order of a table's keys.
local json = require "dkjson"
local order = { "id", "name", "items", "ratio" }

local function document(depth, n)
  if depth == 0 then return ({ n, n / 7, n % 2 == 0, json.null, "é\t\"" .. n, n * 1e20 })[n % 6 + 1] end
  local items = {}
  for i = 1, n % 4 do items[i] = document(depth - 1, n * 3 + i) end
  return { id = n, name = ("\\/\1"):rep(n % 3), items = items, ratio = -n / 3 }
end

for n = 1, 40 do
  local text = json.encode(document(3, n), { keyorder = order, indent = n % 5 == 0 })
  print(text)
  print(json.encode(json.decode(text, 1, json.null), { keyorder = order }))
end

for _, text in ipairs {
  [["\ud83d\ude00 \u00e9 \u2028"]], "9007199254740993", "-0.0", "1E400", "  /* note */ true", "\xEF\xBB\xBF7",
  "", "[1, 2", '{"a" 1}', '"open', "[\n\n  nope]", '{"a": [}',
} do
  local value, position, problem = json.decode(text)
  print(type(value) == "table" or value, position, problem)
end

local cycle = {}
cycle[1] = cycle
print(pcall(json.encode, cycle))
print(pcall(json.encode, { print }))
print(json.encode { 0 / 0, math.huge, setmetatable({}, { __tojson = function() return "custom" end }) })
print "done"

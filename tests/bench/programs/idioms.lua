-- Runs one of many ordinary idioms: idioms.lua NAME SCALE. With no arguments it lists their names.
--
-- An idiom takes the scale, does work in proportion to it, and returns a checksum.

local TOPICS = { "tables", "keys", "strings", "functions", "code", "collector", "numbers" }

local folder = arg[0]:gsub("%.lua$", "/")
local function idioms_of(topic) return dofile(folder .. topic .. ".lua") end

if arg[1] then
  local topic, name = arg[1]:match("(.*)%.(.*)")
  print(idioms_of(topic)[name](tonumber(arg[2])))
  return
end
for _, topic in ipairs(TOPICS) do
  local names = {}
  for name in pairs(idioms_of(topic)) do names[#names + 1] = topic .. "." .. name end
  table.sort(names)
  print(table.concat(names, "\n"))
end

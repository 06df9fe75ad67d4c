-- The application that the web servers run: a price list, and some handlers that misbehave.

local function price(item)
  return (item * 7919 % 1000 + 99) / 100
end

local function catalog(count)
  local items = {}
  for id = 1, count do
    items[id] = { id = id, name = ("item-%03d"):format(id), price = price(id), tags = { "new", "sale" } }
  end
  table.sort(items, function(a, b) return a.price < b.price or a.price == b.price and a.id < b.id end)
  local lines, total = {}, 0
  for i, item in ipairs(items) do
    total = total + item.price
    lines[i] = item.name:gsub("%-", " "):upper() .. ": " .. item.price .. " " .. table.concat(item.tags, ",")
  end
  return ("%s\ntotal %.2f\n"):format(table.concat(lines, "\n"), total)
end

local function slow_report()
  local sum = 0
  for i = 1, 3e6 do sum = sum + i % 7 end
  return tostring(sum)
end

local function stuck()
  while true do end
end

local function hog()
  local kept = {}
  for i = 1, math.huge do kept[i] = ("x"):rep(1000) .. i end
end

local routes = { catalog = catalog, slow = slow_report, stuck = stuck, hog = hog }

return function(path)
  local name, count = path:match "(%a+)/?(%d*)$"
  return (routes[name](tonumber(count)))
end

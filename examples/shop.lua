-- A small web shop under simulated load: a router, a cache, a search index and a JSON encoder,
-- with a coroutine for each customer. It needs nothing but Lua 5.4.
--
--     vmtrace latency -- vmlua examples/shop.lua [REQUESTS]
--
-- With `-f Catalog:search`, the histogram has two humps: cache hits and cache misses.

local requests = math.tointeger(tonumber(arg[1] or 20000))
if not requests or requests < 1 then
  io.stderr:write("usage: vmlua shop.lua [REQUESTS], where REQUESTS is a positive integer\n")
  os.exit(2)
end
math.randomseed(54)

local json = {}

function json.quote(text)
  return '"' .. text:gsub('[%c"\\]', function(c) return ("\\u%04x"):format(c:byte()) end) .. '"'
end

function json.encode(value)
  if type(value) == "string" then return json.quote(value) end
  if type(value) ~= "table" then return tostring(value) end
  local parts = {}
  if value[1] ~= nil or next(value) == nil then
    for i = 1, #value do parts[i] = json.encode(value[i]) end
    return "[" .. table.concat(parts, ",") .. "]"
  end
  for key, field in pairs(value) do
    parts[#parts + 1] = '"' .. key .. '":' .. json.encode(field)
  end
  return "{" .. table.concat(parts, ",") .. "}"
end

-- Keeps the most recently stored entries.
local Cache = {}
Cache.__index = Cache

function Cache.new(capacity)
  return setmetatable({ capacity = capacity, values = {}, keys = {}, slot = 0 }, Cache)
end

function Cache:get(key)
  return self.values[key]
end

function Cache:put(key, value)
  self.slot = self.slot % self.capacity + 1
  local evicted = self.keys[self.slot]
  if evicted then self.values[evicted] = nil end
  self.keys[self.slot], self.values[key] = key, value
end

local colours = { "red", "green", "blue", "black", "white", "amber", "grey", "violet" }
local materials = { "oak", "steel", "wool", "glass", "clay", "linen", "copper" }
local goods = { "chair", "lamp", "rug", "mug", "shelf", "vase", "clock", "stool", "bowl" }

local function pick(list)
  -- Squaring makes the first entries popular, as real queries are.
  return list[math.floor(math.random() ^ 2 * #list) + 1]
end

local Catalog = {}
Catalog.__index = Catalog

function Catalog.new(size)
  local self = setmetatable({ products = {}, index = {}, cache = Cache.new(40) }, Catalog)
  for id = 1, size do
    local title = ("%s %s %s"):format(pick(colours), pick(materials), pick(goods))
    self.products[id] = { id = id, title = title, cents = math.random(300, 40000), stock = 4 }
    for word in title:gmatch("%a+") do
      self.index[word] = self.index[word] or {}
      table.insert(self.index[word], id)
    end
  end
  return self
end

-- The three cheapest products that have every word of the query.
function Catalog:rank(query)
  local hits, words, found = {}, 0, {}
  for word in query:gmatch("%a+") do
    local ids = self.index[word] or {}
    words = words + 1
    for i = 1, #ids do hits[ids[i]] = (hits[ids[i]] or 0) + 1 end
  end
  for id, count in pairs(hits) do
    if count == words then found[#found + 1] = self.products[id].cents << 16 | id end
  end
  table.sort(found)
  local cheapest = {}
  for i = 1, math.min(3, #found) do cheapest[i] = self.products[found[i] & 0xffff] end
  return cheapest
end

function Catalog:search(query)
  local products = self.cache:get(query)
  if not products then
    products = self:rank(query)
    self.cache:put(query, products)
  end
  return products
end

local catalog = Catalog.new(3000)
local routes = {}

function routes.search(query)
  return { products = catalog:search((query:gsub("+", " "))) }
end

function routes.product(id)
  return catalog.products[tonumber(id)] or error({ status = 404 })
end

function routes.buy(id)
  local product = routes.product(id)
  if product.stock == 0 then error({ status = 409 }) end
  product.stock = product.stock - 1
  coroutine.yield() -- The payment service answers after the other customers have had a turn.
  return { paid = product.cents }
end

local function handle(request)
  local route, argument = request:match("^%u+ /(%a+)/(%S+) HTTP/1%.1$")
  local ok, result = pcall(routes[route], argument)
  if ok then return 200, json.encode(result) end
  return result.status or 500, "{}"
end

local function next_request()
  local dice = math.random(100)
  if dice <= 45 then return ("GET /search/%s+%s HTTP/1.1"):format(pick(colours), pick(goods)) end
  if dice <= 85 then return ("GET /product/%d HTTP/1.1"):format(math.random(3100)) end
  return ("POST /buy/%d HTTP/1.1"):format(math.random(600))
end

local started, bytes, statuses = 0, 0, { [200] = 0, [404] = 0, [409] = 0, [500] = 0 }

local function customer()
  while started < requests do
    started = started + 1
    local status, body = handle(next_request())
    statuses[status], bytes = statuses[status] + 1, bytes + #body
    coroutine.yield()
  end
end

local function serve(count)
  local customers = {}
  for i = 1, count do customers[i] = coroutine.create(customer) end
  while #customers > 0 do
    for i = #customers, 1, -1 do
      assert(coroutine.resume(customers[i]))
      if coroutine.status(customers[i]) == "dead" then table.remove(customers, i) end
    end
  end
end

serve(8)
print(("%d requests, %d bytes: %d ok, %d not found, %d out of stock, %d failed"):format(
  started, bytes, statuses[200], statuses[404], statuses[409], statuses[500]))

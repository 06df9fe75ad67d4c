-- Every access runs at one site, so a cache in that site must notice each change.
local check = require "check"
local equal = check.equal
local function get(t) return t.field end
local function set(t, value) t.field = value end
local function call(object) return object:method() end

local t = { field = 1 }
equal(get(t), 1)
equal(get { other = 0, field = 2 }, 2)
for i = 1, 20 do t["key" .. i] = i end
equal(get(t), 1)
set(t, nil)
equal(get(t), nil)

local meta = {}
setmetatable(t, meta)
equal(get(t), nil)
meta.__index = { field = "inherited" }
equal(get(t), "inherited")
meta.__index = function() return "computed" end
equal(get(t), "computed")

local intercepted
meta.__newindex = function(_, _, value) intercepted = value end
set(t, 3)
check.values(intercepted, rawget(t, "field"))(3, nil)
meta.__newindex = nil
set(t, 4)
equal(get(t), 4)

local base = { method = function() return "base" end }
local class = setmetatable({}, { __index = base })
local object = setmetatable({}, { __index = class })
equal(call(object), "base")
function class.method() return "class" end
equal(call(object), "class")
function object.method() return "own" end
equal(call(object), "own")
object.method, class.method = nil, nil
equal(call(object), "base")

local function floor(x) return math.floor(x) end
equal(floor(1.5), 1)
local original = math.floor
math.floor = function() return "replaced" end
equal(floor(1.5), "replaced")
math.floor = original

local function add(a, b) return a + b end
check.values(add(1, 2), add(1.5, 2), add("1", 2), add(1, 2))(3, 3.5, 3, 3)

local check = require "check"
local values = check.values

local shop = { stock = { count = 1 } }
function shop.stock:add(n) self.count = self.count + (n or 1) return self end
function shop.echo(value) return value end
values(shop.stock:add(2):add().count, shop.echo "text", shop.echo [[long]], shop.echo { 7 }[1])(4, "text", "long", 7)

local evaluations = 0
local function stock() evaluations = evaluations + 1 return shop.stock end
stock():add()
values(evaluations)(1)

local function pair(a, b) return a, b end
values(pair(1))(1, nil)
values(pair(1, 2, 3))(1, 2)

-- A callable object comes first among its own arguments, at each link of a chain.
local inner = setmetatable({}, { __call = function(...) return ... end })
local outer = setmetatable({}, { __call = inner })
values(outer(1))(inner, outer, 1)
values((function() return outer(2) end)())(inner, outer, 2)
values(pcall(inner, 3))(true, inner, 3)

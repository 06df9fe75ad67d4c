-- Exercises Penlight's pure-Lua modules, and prints nothing that depends on the order of keys.
local List, Set, Map, OrderedMap = require "pl.List", require "pl.Set", require "pl.Map", require "pl.OrderedMap"
local stringx, tablex, pretty, seq = require "pl.stringx", require "pl.tablex", require "pl.pretty", require "pl.seq"
local class, utils = require "pl.class", require "pl.utils"
local function show(value) print(pretty.write(value, "")) end

local list = List.range(1, 20):filter(function(n) return n % 3 ~= 0 end):map("*", 1.5)
print(list, list:slice(2, -3):reverse(), list:reduce "+", list:index(6.0), list:minmax())
print(Set.values(Set { 1, 2, 3 } * Set { 2, 3, 4 } + Set { 9 }):sort(), Set { 1 } < Set { 1, 2 })
print(Map { b = 2, a = 1 }:keys():sort(), OrderedMap { { z = 1 }, { a = 2 }, { m = 3 } })
print(tablex.deepcompare(tablex.deepcopy { a = { 1, { 2 } } }, { a = { 1, { 2 } } }))
show(tablex.zip({ 1, 2 }, { "a", "b" }))
for key, value in tablex.sortv { a = 3, b = 1, c = 2 } do print(key, value) end
show(pretty.read "{ 1, 2.5, 'three', { true }, 0x10 }")
print(pretty.number(1234567), pretty.number(1 << 30, "M"), pretty.read "{ os.exit() }")

local prose = "the quick brown fox,  jumps over\tthe lazy dog"
print(stringx.split(prose), stringx.title(prose), stringx.center("x", 7, "*"), stringx.rpartition(prose, "the"))
print(stringx.fill(prose:rep(3, " "), 30), stringx.expandtabs(prose), stringx.quote_string "a\n]]'\"")
print(stringx.Template "$who has ${count}":substitute { who = "she", count = 3 })
print(seq(seq.list { 3, 1, 2, 3 }):map("*", 2):copy(), seq.sum(seq.range(1, 100)))
print(utils.string_lambda "|a, b| a // b" (7, 2), utils.escape "a.b%c", utils.splitv("x=y", "="))

local Animal = class()
function Animal:_init(name) self.name = name end
function Animal:__tostring() return self.name .. " says " .. self:sound() end
local Dog = class(Animal)
function Dog:_init(name) self:super(name:upper()) end
function Dog:sound() return "woof" end
print(Dog "rex", Dog("rex"):is_a(Animal), Dog:class_of(Animal "cat"))

print((require "pl.template".substitute("# for i = 1, n do\n$(i): $(i ^ 2)\n# end\n", { n = 3 })))
show(require "pl.comprehension".new() "x * y for x = 1, 3 for y = 1, 3 if x ~= y" ())
for kind, token in require "pl.lexer".lua "for i=1,0x10 do s = s..[[x]] -- note\nend" do print(kind, token) end
for order in require "pl.permute".order_iter { "a", "b", "c" } do print(table.concat(order)) end
show(require "pl.array2d".product("*", { 1, 2 }, { 10, 20, 30 }))

local fields = {}
print(require "pl.sip".match("$v{name} = ($d{x}, $q{label})", "point = (12, 'top')", fields), fields.name, fields.x, fields.label)
local stringio = require "pl.stringio"
local config = require "pl.config".read(stringio.open "[server]\nport = 80\nhosts = a,b\n")
print(config.server.port, config.server.hosts[2])
local data = require "pl.data".read(stringio.open "x,y\n1,2.5\n3,4\n5,1\n")
for x, y in data:select "x,y where y > 2 sort by x desc" do print(x, y) end
local xml = require "pl.xml"
print(xml.tostring(xml.basic_parse("<a id='1'><b>x &amp; y</b><c/></a>"), "", "  "))
print(require "pl.url".quote "a b/é", require "pl.url".unquote "a%20b")
local func = require "pl.func"
print(func.I(func._1 * 2 + func._2)(20, 2), func.bind1(math.max, 3)(1))
print(pcall(utils.assert_arg, 1, 5, "string"))
print "done"

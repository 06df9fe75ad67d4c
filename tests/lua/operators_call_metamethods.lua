local check = require "check"
local values = check.values

local meta = {}
local object = setmetatable({}, meta)
local function name(value) return rawequal(value, object) and "object" or tostring(value) end

for event, symbol in pairs {
  add = "+", sub = "-", mul = "*", div = "/", mod = "%", pow = "^", idiv = "//",
  band = "&", bor = "|", bxor = "~", shl = "<<", shr = ">>", concat = "..",
} do
  meta["__" .. event] = function(a, b) return event .. " " .. name(a) .. " " .. name(b), "dropped" end
  local source = ("local o = ... return o @ 1, 2 @ o, o @ 1.5, '3' @ o, o @ o"):gsub("@", { ["@"] = symbol })
  values(load(source)(object))(event .. " object 1", event .. " 2 object", event .. " object 1.5",
    event .. " 3 object", event .. " object object")
end
values("a" .. "b" .. object .. "c" .. "d")("abconcat object cd")

function meta.__unm() return "negated" end
function meta.__bnot() return "inverted" end
function meta.__len() return "long" end
values(-object, ~object, #object, rawlen(object))("negated", "inverted", "long", 0)

local log = check.log()
function meta.__lt(a, b) log(name(a) .. "<" .. name(b)) return 0 end
function meta.__le(a, b) log(name(a) .. "<=" .. name(b)) return nil end
values(object < 1, object > 2.0, 3 <= object, "4" >= object)(true, true, false, false)
values(log())("object<1 2.0<object 3<=object object<=4")

-- __eq is tried only for two different tables or two different userdata.
function meta.__eq() log "eq" return "yes" end
values(object == {}, {} ~= object, object == object, object == 1, rawequal(object, {}))(true, false, true, false, false)
values(log())("eq eq")

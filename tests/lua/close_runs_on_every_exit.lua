local check = require "check"
local equal, values, log = check.equal, check.values, check.log()

local function resource(name, failure)
  return setmetatable({}, { __close = function(_, problem)
    log(problem and name .. ":" .. problem or name)
    if failure then error(failure, 0) end
  end })
end

do
  local a <close> = resource "a"
  local nothing <close> = false
  local b <close> = resource "b"
end
for i = 1, 3 do
  local each <close> = resource(i)
  if i == 1 then goto continue end
  do break end
  ::continue::
end
equal(log(), "b a 1 2")

local function results() log "called" return 1, nil, 3 end
values((function() local a <close> = resource "a" return results() end)())(1, nil, 3)
equal(log(), "called a")

-- An error in a closing method replaces the error, and the rest still close.
values(pcall(function()
  local a <close> = resource "a"
  local b <close> = resource("b", "second")
  error("first", 0)
end))(false, "second")
equal(log(), "b:first a:second")

for _ in next, { 1, 2 }, nil, resource "broken" do break end
for _ in next, {}, nil, resource "ended" do end
(function() for _ in next, { 1 }, nil, resource "returned" do return results() end end)()
equal(log(), "broken ended called returned")

check.fails("local x <close> = 1", "variable 'x' got a non-closable value")
check.fails("for _ in next, {}, nil, {} do end", "variable '(for state)' got a non-closable value")

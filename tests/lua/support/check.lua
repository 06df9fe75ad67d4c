-- Assertions for the Lua tests. A failure is reported at the line of the test.

local check = {}

local function show(value)
  if type(value) == "string" then return ("%q"):format(value) end
  return tostring(value)
end

local function show_all(list)
  local parts = {}
  for i = 1, list.n do parts[i] = show(list[i]) end
  return "(" .. table.concat(parts, ", ") .. ")"
end

-- Stricter than ==: 1 is not 1.0, 0.0 is not -0.0, NaN is NaN, and __eq plays no part.
local function identical(a, b)
  if type(a) ~= "number" or type(b) ~= "number" then return rawequal(a, b) end
  if math.type(a) ~= math.type(b) then return false end
  if a ~= a then return b ~= b end
  return a == b and 1 / a == 1 / b
end

function check.equal(actual, expected)
  if not identical(actual, expected) then
    error(("expected %s, got %s"):format(show(expected), show(actual)), 2)
  end
end

-- check.values(f())(1, nil, "x") compares whole lists, their lengths included.
function check.values(...)
  local actual = table.pack(...)
  return function(...)
    local expected = table.pack(...)
    local same = actual.n == expected.n
    for i = 1, expected.n do same = same and identical(actual[i], expected[i]) end
    if not same then
      error(("expected %s, got %s"):format(show_all(expected), show_all(actual)), 2)
    end
  end
end

local function expect_text(message, text)
  if type(message) ~= "string" or not message:find(text, 1, true) then
    error(("expected a message with %s, got %s"):format(show(text), show(message)), 3)
  end
end

function check.contains(message, text)
  expect_text(message, text)
end

-- Calling `action` with the arguments raises an error that contains `text`.
function check.raises(text, action, ...)
  local ok, message = pcall(action, ...)
  if ok then error("expected an error with " .. show(text), 2) end
  expect_text(message, text)
end

-- Running `source`, as the chunk "source", raises an error that contains `text`.
function check.fails(source, text)
  local ok, message = pcall(assert(load(source, "=source")))
  if ok then error("expected an error with " .. show(text), 2) end
  expect_text(message, text)
end

-- Compiling `source`, as the chunk "source", fails with a message that contains `text`.
function check.rejects(source, text)
  local chunk, message = load(source, "=source")
  if chunk then error("expected a syntax error with " .. show(text), 2) end
  expect_text(message, text)
end

-- A list of events: log(event) adds one, and log() returns them all as text and clears the list.
function check.log()
  local events = {}
  return function(event)
    if event ~= nil then
      events[#events + 1] = tostring(event)
      return
    end
    local text = table.concat(events, " ")
    events = {}
    return text
  end
end

return check

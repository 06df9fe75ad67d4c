-- Helpers for the tests that misuse the debug library.

local meddle = {}

local MAKERS = {
  function() return nil end,
  function() return false end,
  function() return 0 end,
  function() return 3 end,
  function() return -1 end,
  function() return 0.5 end,
  function() return "" end,
  function() return "l" end,
  function() return ("long"):rep(20) end,
  function() return ("large"):rep(200) end,
  function() return {} end,
  function() return { 1, "two", {} } end,
  function() return type end,
  function() return function(...) return ... end end,
  function() return ("abc"):gmatch(".") end,
  function() return coroutine.create(type) end,
  function() return coroutine.running() end,
  function() return io.stderr end,
  function() return debug.upvalueid(function() return meddle end, 1) end,
}

meddle.KINDS = #MAKERS

-- A new value of the kind with this number, or of a random kind.
function meddle.value(kind)
  return (MAKERS[kind or math.random(#MAKERS)]())
end

-- Up to four random values.
function meddle.values()
  local list = { meddle.value(), meddle.value(), meddle.value(), meddle.value() }
  return table.unpack(list, 1, math.random(0, 4))
end

-- Frees what is unreachable, and fills its memory with other objects.
function meddle.reuse_memory()
  collectgarbage()
  local filler = {}
  for kind = 1, #MAKERS do filler[kind] = meddle.value(kind) end
end

-- Each of these calls `visit` from inside a builtin, a loop or a metamethod.
function meddle.situations(visit)
  local function text() return ("some words "):rep(10) end
  local function list() return { text(), text() .. "a", "b" .. text() } end
  local function proxy(item)
    local function visited(result) return function() visit() return result end end
    return setmetatable({}, {
      __index = function(_, key) visit() return key ~= 4 and item or nil end,
      __len = visited(3), __newindex = visited(), __tostring = visited("text"), __add = visited(1),
      __lt = visited(false), __concat = visited("text"), __close = visited(), __call = visited(),
      __pairs = function() visit() return next, list() end,
    })
  end
  local function hooked(mask, count)
    return function()
      debug.sethook(visit, mask, count)
      return select(2, text():rep(2):byte(1, 3)), { table.unpack(list()) }, pcall(text)
    end
  end
  return {
    function() return text():gsub("%a+", function(word) visit() return word:upper() end, 3) end,
    function() return text():gsub("(%a)(%a+)", proxy("x"), 3) end,
    function() return ("%s" .. text() .. "%s %s"):format(proxy(), text(), proxy()) end,
    function() return "10" + proxy() end,
    function() table.sort(list(), function(a, b) visit() return a < b end) end,
    function() table.sort(proxy(text())) end,
    function() table.sort { proxy(), proxy(), proxy(), proxy() } end,
    function() return table.concat(proxy(text()), text()) end,
    function() table.insert(proxy(1), 1, text()) end,
    function() return table.remove(proxy({}), 1) end,
    function() return table.move(proxy({}), 1, 3, 2, {}) end,
    function() return table.unpack(proxy({})) end,
    function() return math.max(proxy(), proxy(), proxy()) end,
    function() return os.time(proxy(1)) end,
    function() return tostring(proxy()) end,
    function()
      local pieces = { "1", "return " }
      return load(function() visit() return table.remove(pieces) end, text(), "t", {})()
    end,
    function()
      package.preload[text()] = function() visit() end
      package.loaded[text()] = nil
      return require(text())
    end,
    function() return pcall(proxy(), text()) end,
    function() return xpcall(error, function(problem) visit() return problem end, list()) end,
    function() return xpcall(function() local _ <close> = proxy() visit() error(list()) end, tostring) end,
    function() return coroutine.wrap(function() visit() error(text()) end)(text()) end,
    function() return coroutine.resume(coroutine.create(function() visit() return text() end)) end,
    function()
      local inner = coroutine.create(function() local _ <close> = proxy() coroutine.yield() end)
      return coroutine.resume(inner), coroutine.close(inner)
    end,
    function()
      setmetatable({}, { __gc = function() visit() end })
      collectgarbage()
    end,
    function() for _ = 1, 3 do visit() end end,
    function() for _ = 0.5, 3 do visit() end end,
    function() for _ in pairs { 1, 2, x = text(), y = text() } do visit() end end,
    function() for _ in ipairs(list()) do visit() end end,
    function() for _ in ipairs(proxy(1)) do end end,
    function() for _ in pairs(proxy()) do end end,
    function() for _ in text():gmatch("s(%a+)") do visit() end end,
    function() for _ in utf8.codes("żółć") do visit() end end,
    function()
      local file <close> = io.tmpfile()
      file:write("1\n2\n3\n"):seek("set")
      for _ in file:lines("n", "l") do visit() end
    end,
    function(...) return { text(), visit(), x = text(), ... } end,
    function() return text() .. proxy() .. text() .. proxy() end,
    function(...) local _ <close> = proxy() return text(), ... end,
    hooked("c"), hooked("r"), hooked("l"), hooked("", 3),
  }
end

return meddle

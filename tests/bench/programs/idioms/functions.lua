-- Calls, closures, errors, coroutines and the debug library.

local idioms = {}

local function sum_of(count, term)
  local sum = 0
  for i = 1, count do sum = sum + term(i) end
  return sum
end

local function kept(count, make)
  local list = {}
  for i = 1, count do list[i] = make(i) end
  return #list
end

local function depth(n) return n == 0 and 0 or 1 + depth(n - 1) end

local CLOSABLE = setmetatable({}, { __close = function() end })

function idioms.deep_recursion(n) return sum_of(n * 3, function() return depth(150000) end) end
function idioms.keep_closures(n) return kept(n * 150000, function(i) return function() return i end end) end

function idioms.recursion_between_collections(n)
  return sum_of(n * 100, function()
    collectgarbage()
    return depth(5000)
  end)
end

function idioms.stack_overflow(n)
  return sum_of(n, function() return pcall(depth, math.maxinteger) and 0 or 1 end)
end

function idioms.select_each(n)
  local function total(...)
    local sum = 0
    for i = 1, select("#", ...) do sum = sum + select(i, ...) end
    return sum
  end
  return sum_of(n * 8000, function() return total(("x"):rep(40):byte(1, -1)) end)
end

function idioms.vararg_tables(n)
  local function count(...) return #{ ... } end
  return sum_of(n * 200000, function(i) return count(i, i, i) end)
end

function idioms.close_on_return(n)
  return sum_of(n * 300000, function(i)
    local _ <close> = CLOSABLE
    return i
  end)
end

function idioms.close_several(n)
  return sum_of(n * 150000, function(i)
    do local _ <close> = CLOSABLE local _ <close> = CLOSABLE local _ <close> = CLOSABLE end
    return i
  end)
end

function idioms.errors(n)
  return sum_of(n * 60000, function() return #select(2, pcall(function() error("failed") end)) end)
end

function idioms.runtime_errors(n)
  return sum_of(n * 40000, function() return #select(2, pcall(function() return idioms.absent.field end)) end)
end

function idioms.argument_errors(n)
  return sum_of(n * 8000, function() return pcall(string.rep) and 0 or 1 end)
end

function idioms.tracebacks(n)
  return sum_of(n * 2000, function() return xpcall(error, debug.traceback, "failed") and 0 or 1 end)
end

function idioms.getinfo(n) return sum_of(n * 40000, function() return debug.getinfo(1, "Sln").currentline end) end
function idioms.getlocal(n) return sum_of(n * 300000, function(i) return select(2, debug.getlocal(1, 1)) - i end) end

local function hooked(mask, count)
  return function(n)
    debug.sethook(function() end, mask, count)
    local sum = sum_of(n * (count and 500000 or 100000), function(i) return i % 3 end)
    debug.sethook()
    return sum
  end
end

idioms.line_hook = hooked("l")
idioms.call_hook = hooked("cr")
idioms.count_hook = hooked("", 1000)

function idioms.generators(n)
  return sum_of(n * 20000, function()
    local sum = 0
    for i in coroutine.wrap(function() for i = 1, 5 do coroutine.yield(i) end end) do sum = sum + i end
    return sum
  end)
end

function idioms.keep_coroutines(n)
  return kept(n * 20000, function()
    local coro = coroutine.create(function() coroutine.yield() end)
    return coroutine.resume(coro) and coro
  end)
end

function idioms.garbage_beside_many_coroutines(n)
  local waiting = {}
  for i = 1, n * 5000 do
    waiting[i] = coroutine.wrap(function() depth(20) coroutine.yield() end)
    waiting[i]()
  end
  return sum_of(n * 300000, function(i) return #{ i } end)
end

function idioms.operators(n)
  local meta = {}
  function meta.__add(a, b) return setmetatable({ x = a.x + b.x }, meta) end
  function meta.__eq(a, b) return a.x == b.x end
  function meta.__lt(a, b) return a.x < b.x end
  function meta.__call(a) return a.x end
  function meta.__concat() return "" end
  local one = setmetatable({ x = 1 }, meta)
  return sum_of(n * 60000, function()
    local two = one + one
    return one < two and one ~= two and #("a" .. two .. "b") + two()
  end)
end

function idioms.compare_object_with_number(n)
  local object = setmetatable({}, { __lt = function() return true end, __le = function() return true end })
  return sum_of(n * 200000, function(i) return object < 5 and i <= object and 1 end)
end

function idioms.custom_iterator(n)
  local function step(limit, i) if i < limit then return i + 1, i, i end end
  local sum = 0
  for _, _, i in step, n * 800000, 0 do sum = sum + i end
  return sum
end

return idioms

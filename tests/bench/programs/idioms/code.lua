-- Compiling, dumping and loading code.

local idioms = {}

local function sum_of(count, term)
  local sum = 0
  for i = 1, count do sum = sum + term(i) end
  return sum
end

local function lines(count, line)
  local list = {}
  for i = 1, count do list[i] = line(i) end
  return table.concat(list, "\n")
end

local function doubles(count)
  local list = {}
  for i = 1, count do list[i] = i * 2 end
  return #list
end

function idioms.load_expressions(n)
  return sum_of(n * 15000, function(i) return load("return " .. i .. " + 1")() end)
end

function idioms.load_with_environment(n)
  return sum_of(n * 8000, function(i)
    return load("local sum = 0 for i = 1, 3 do sum = sum + x * i end return sum", "=rule", "t", { x = i })()
  end)
end

function idioms.load_dumps(n)
  local chunk = string.dump(doubles)
  return sum_of(n * 30000, function() return load(chunk)(1) end)
end

function idioms.load_different_dumps(n)
  local chunks = {}
  for i = 1, 500 do chunks[i] = string.dump(load("local list = {} for i = 1, ... do list[i] = " .. i .. " end return #list")) end
  return sum_of(n * 30000, function(i) return load(chunks[i % #chunks + 1])(1) end)
end

function idioms.long_function(n)
  local run = load(("x = { a = 1 } "):rep(n * 10000) .. "return x.a")
  return sum_of(10, run)
end

function idioms.dump(n)
  return sum_of(n * 60000, function() return string.dump(doubles) and 1 end)
end

function idioms.syntax_errors(n)
  return sum_of(n * 20000, function(i) return load("return " .. i .. " +") and 0 or 1 end)
end

function idioms.keep_small_functions(n)
  local list = {}
  return sum_of(n * 15000, function(i)
    list[i] = load("return function(x) return x + " .. i .. " end")()
    return list[i](1)
  end)
end

function idioms.keep_small_chunks(n)
  local list = {}
  return sum_of(n * 15000, function(i)
    list[i] = load("return " .. i)
    return list[i]()
  end)
end

function idioms.keep_calling_small_functions(n)
  local list = {}
  for i = 1, n * 15000 do list[i] = load("return function(x) return x + " .. i .. " end")() end
  return sum_of(3 * #list, function(i) return list[i % #list + 1](1) end)
end

function idioms.errors_in_a_large_chunk(n)
  local fail = load(lines(20000, function(i) return "-- line " .. i end) .. "\nerror('failed')")
  return sum_of(n * 40000, function() return #select(2, pcall(fail)) end)
end

function idioms.module_of_many_functions(n)
  local module = load("local M = {}\n" .. lines(n * 8000, function(i)
    return ("M[%d] = function(a, b) if a > b then return a - %d end return b end"):format(i, i)
  end) .. "\nreturn M")()
  return sum_of(#module, function(i) return module[i](i, 1) end)
end

function idioms.data_file_of_records(n)
  return #load("return {" .. lines(n * 15000, function(i)
    return ("{ id = %d, name = 'item%d', price = %d.5, tags = { 'a', 'b' } },"):format(i, i, i)
  end) .. "}")()
end

function idioms.data_file_of_numbers(n)
  return #load("return {" .. lines(n * 60000, function(i) return i % 1000 .. "," end) .. "}")()
end

function idioms.long_loop_body(n)
  local body = lines(200, function(i) return "sum = sum + i % " .. i end)
  return load("local sum = 0 for i = 1, ... do " .. body .. " end return sum")(n * 10000)
end

return idioms

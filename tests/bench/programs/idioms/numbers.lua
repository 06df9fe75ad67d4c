-- Arithmetic, and the math library.

local idioms = {}

local function loop(name, count, body)
  idioms[name] = function(n)
    return load("local sum = 0 for i = 1, ... do " .. body .. " end return sum")(n * count)
  end
end

loop("division", 1500000, "sum = sum + i // 7 + i % 13")
loop("float_modulo", 700000, "sum = sum + (i + 0.5) % 3.25 + (i + 0.5) // 2")
loop("large_float_modulo", 300000, "sum = (sum * 1103515245.0 + 12345) % 2147483648")
loop("powers", 500000, "sum = sum + i ^ 0.5 + i ^ 2 + 1.001 ^ (i % 9)")
loop("bits", 1500000, "sum = (sum << 5 ~ sum >> 3 ~ i) & 0xffffffff")
loop("bits_of_floats", 1000000, "sum = sum + (i / 1 & 255.0) + (~(i / 1))")
loop("mixed_comparisons", 1000000, "if i + (1 << 60) > 0.5 and i ~= 2.5 then sum = sum + 1 end")
loop("float_loops", 200000, "for x = 0, 1, 0.125 do sum = sum + x end")
loop("rounding", 400000, "sum = sum + math.floor(i / 3) + math.max(i, 7) + math.abs(-i)")
loop("trigonometry", 200000, "sum = sum + math.sin(i) + math.atan(i, 2) + math.log(i, 2) + math.exp(-i)")
loop("parts", 300000, "sum = sum + math.modf(i / 3) + math.fmod(i, 7) + math.tointeger(i + 0.0)")
loop("random", 500000, "sum = sum + math.random(1, 1) + math.random() // 1")

return idioms

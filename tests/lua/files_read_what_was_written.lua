local check = require "check"
local values, log = check.values, check.log()

local file = assert(io.open("data", "w+"))
values(file:write("one\n", 2, " ", 0.5, " 0x1F -3e1 x\n\nlast"), file:seek(), file:seek "set")(file, 27, 0)
values(file:read())("one")
values(file:read("n", "n", "n", "n", "n", "l"))(2, 0.5, 31, -30.0, nil)
values(file:read("L", "l", 0, 2, "a", "a", 0))("x\n", "", "", "la", "st", "", nil)
values(file:read "l", file:seek("end", -4), file:read(100))(nil, 23, "last")
file:seek("set", 1)
file:write "N"
file:seek "set"
values(file:read(3), file:setvbuf "no", io.type(file), file:close())("oNe", true, "file", true)
values(io.type(file), io.type {}, tostring(file))("closed file", nil, "file (closed)")
check.raises("attempt to use a closed file", file.read, file)

io.output "data"
io.write("a\n", "b\n")
io.close()
io.output(io.stdout)
io.open("data", "a"):write("c"):close()
for line in io.lines "data" do log(line) end
for first, rest in io.lines("data", 1, "L") do log(first .. #(rest or "")) end
io.input "data"
values(log(), io.read "L", io.lines()(), io.input():close())("a b c a1 b1 c0", "a\n", "b", true)
check.raises("default input file is closed", io.read)

do
  local scoped <close> = io.tmpfile()
  file = scoped
  values(scoped:write("\0\255"):seek "set", scoped:read "a")(0, "\0\255")
end
values(io.type(file))("closed file")

values(io.open "absent")(nil, "absent: No such file or directory", 2)
values(io.open("data"):write "x")(nil, "Bad file descriptor", 9)
values(io.stdout:close())(nil, "cannot close standard file")
check.raises("No such file or directory", io.lines, "absent")
check.raises("invalid mode", io.open, "data", "rw")
check.raises("invalid format", io.stdin.read, io.open "data", "x")

local total , log = 0 , { }
local function add ( a , b ) return a + b end
local function note ( ... ) log [ #log + 1 ] = select ( "#" , ... ) return ... end
for i = 1 , 5 do total = total + i end
for i = 3 , 1 do total = 0 end
for i = 1 , 3 do end
for i = 1.0 , 2.0 , 0.5 do for j = 1 , 2 do total = add ( total , j ) end end
local list = { 10 , 20 , 30 , note ( 40 , 50 ) }
for i , v in ipairs ( list ) do total = total + v end
for k in pairs ( list ) do if k % 2 == 0 then goto continue end total = total + k ::continue:: end
for k , v , extra in next , list do total = total + v end
for _ in ipairs ( list ) do end
for word in ( "a,b,c" ) : gmatch ( "%a" ) do if word == "c" then break end end
local n = 0
while n < 4 do n = n + 1 end
repeat local m = n n = n - 1 local f = function ( ) return m end until f ( ) <= 1
repeat n = n + 1 until n >= 3 or total < 0
while true do n = n - 1 if n < 0 then break elseif n == 1 then total = 1 else total = 2 end end
::again:: n = n + 1 if n < 3 then goto again end
local function pick ( a , b ) local x = a and b or not a local y = a == b return x , y end
for i = 0 , 3 do pick ( i > 1 , i % 2 == 0 ) end
local point = { x = { y = { z = 1 } } , size = 0 }
function point : grow ( by ) self . size = self . size + by return self end
for i = 1 , 4 do local a , b , c = i , i , i point : grow ( a ) : grow ( point . x . y . z ) add ( b , c ) end
local meta = { }
meta . __lt = function ( a , b ) return a . v < b . v end
meta . __index = function ( _ , key ) return #key end
meta . __concat = function ( ) return "joined" end
meta . __close = function ( ) total = total + 1 end
local function box ( v ) return setmetatable ( { v = v } , meta ) end
for i = 1 , 3 do local held <close> = box ( i ) if held < box ( 2 ) then total = held . abc else total = #( "x" .. held .. "y" ) end end
local function fib ( k ) if k < 2 then return k end return fib ( k - 1 ) + fib ( k - 2 ) end
local function down ( k ) if k == 0 then return math . abs ( k ) end return down ( k - 1 ) end
fib ( 6 ) down ( 4 )
local function tree ( depth ) for i = 1 , depth do tree ( depth - 1 ) end end tree ( 3 )
local numbers = wrap ( function ( ) for i = 1 , 4 do coroutine . yield ( i ) end end )
for v in numbers do total = total + v end
for i = 1 , 4 do pcall ( function ( ) for j = 1 , 3 do if j == i then error ( "stop" ) end end end ) end
table . sort ( list , function ( a , b ) return a > b end )
local function never ( ) total = nil return function ( ) return 1 end end
for i = 1 , 5000 do total = total + 1 end
local function unused ( a ) if a then total = add ( a , 1 ) else total = #log end note ( a , total ) end
return total

%% The message workloads of processes.lua. It prints the seconds that the work took.
-module(processes).
-export([main/1]).

main([Workload, Count]) ->
    {Microseconds, _} = timer:tc(fun() -> run(Workload, list_to_integer(Count)) end),
    io:format("~f~n", [Microseconds / 1.0e6]),
    halt().

run("ping_pong", Count) ->
    round_trips(Count, 1);
run("array", Count) ->
    round_trips(Count, lists:seq(1, 64));
run("record", Count) ->
    Field = fun(I) ->
        Key = list_to_atom("field" ++ integer_to_list(I)),
        {Key, iolist_to_binary(io_lib:format("~24b", [I]))}
    end,
    round_trips(Count, maps:from_list(lists:map(Field, lists:seq(1, 16))));
run("fan_in", Count) ->
    Main = self(),
    [spawn(fun() -> flood(Main, Count div 8) end) || _ <- lists:seq(1, 8)],
    drain(Count div 8 * 8).

round_trips(Count, Message) -> ping(spawn(fun echo/0), Count, Message).

echo() ->
    receive {Sender, Value} -> Sender ! {self(), Value} end,
    echo().

ping(_, 0, Message) -> Message;
ping(Echo, Count, Message) ->
    Echo ! {self(), Message},
    receive {_, Reply} -> ping(Echo, Count - 1, Reply) end.

flood(_, 0) -> ok;
flood(Main, Count) -> Main ! {self(), Count}, flood(Main, Count - 1).

drain(0) -> ok;
drain(Count) -> receive {_, _} -> drain(Count - 1) end.

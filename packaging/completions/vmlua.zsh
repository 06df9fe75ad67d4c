#compdef vmlua

_arguments -S -A '-*' \
    '*-e+[run a statement]:statement: ' \
    '-i[open the prompt after the script]' \
    '*-l+[require a module]:module: ' \
    '-v[print the version]' \
    '-E[ignore LUA_INIT, LUA_PATH and LUA_CPATH]' \
    '-W[show warnings]' \
    '1:script:_files' \
    '*:argument:_default'

# Completes the options of vmlua. For anything else, the shell completes file names.

_vmlua() {
    if [[ $2 == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W '-e -i -l -v -E -W' -- "$2")
    fi
}

complete -o default -F _vmlua vmlua

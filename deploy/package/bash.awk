# Writes the completions for bash from the records of parse.awk.

$1 == "command" { commands = commands (commands ? " " : "") (command = $2) }
$1 == "option" && $4 {
    flags[command] = flags[command] " " $4
    pattern = " " $4
    gsub(/ /, "|" command ":", pattern)
    if ($5 ~ /^PID/)
        reply = "$(cd /proc && echo [0-9]*)"
    else
        reply = $6
    if ($5)
        values = values "    " substr(pattern, 2) ") words=\"" reply "\" ;;\n"
}

END {
    print "# Completions for pybpfprof, made from its --help. With no match, bash offers files."
    print "_pybpfprof() {"
    print "    local command=${COMP_WORDS[1]} flag=$3 current=$2 words i"
    print "    for ((i = 1; i < COMP_CWORD; i++)); do"
    print "        [[ ${COMP_WORDS[i]} == -- ]] || continue"
    print "        declare -F _command_offset >/dev/null && _command_offset $((i + 1))"
    print "        return"
    print "    done"
    print "    [[ $command == -* ]] && command=record"
    print "    [[ $flag == = ]] && flag=${COMP_WORDS[COMP_CWORD - 2]}"
    print "    case $command:$flag in"
    printf "%s", values
    count = split(commands, names, " ")
    for (i = 1; i <= count; i++)
        print "    " names[i] ":*) [[ $current == -* ]] && words=\"" flags[names[i]] "\" ;;"
    print "    esac"
    print "    [[ $COMP_CWORD == 1 && $current != -* ]] && words=\"" commands "\""
    print "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")"
    print "}"
    print "complete -o default -F _pybpfprof pybpfprof"
}

# Writes the completions for zsh from the records of parse.awk.

function action(value, choices) {
    if (choices)
        return "(" choices ")"
    if (value ~ /^PID/)
        return "_sequence _pids"
    if (value == "DIR" || value == "PATH")
        return "_files -/"
    return value == "FILE" ? "_files" : " "
}

function escape(text) {
    gsub(/\[/, "(", text)
    gsub(/\]/, ")", text)
    gsub(/:/, "\\:", text)
    gsub(/'/, "'\"'\"'", text)
    return text
}

$1 == "command" {
    commands = commands (commands ? " " : "") (command = $2)
    if ($3 ~ /FILE|OLD/)
        specs[command] = "\n        '*:profile:_files'"
}
$1 == "option" && $2 ~ /^-- / { specs[command] = specs[command] "\n        '--[" escape($3) "]'" }
$1 == "option" {
    count = split($4, flags, " ")
    for (i = 1; i <= count; i++) {
        joint = !$5 ? "" : flags[i] ~ /^--/ ? "=" : "+"
        value = $5 ? ":" escape($5) ":" action($5, $6) : ""
        specs[command] = specs[command] "\n        '*" flags[i] joint "[" escape($3) "]" value "'"
    }
}

END {
    print "#compdef pybpfprof"
    print "# Made from the program's --help."
    print "local command=record dashes=${words[(i)--]}"
    print "local -a specs"
    print "if ((dashes < CURRENT)); then"
    print "    shift $dashes words && ((CURRENT -= dashes))"
    print "    _normal\n    return"
    print "elif [[ $words[2] != -* ]]; then"
    print "    ((CURRENT == 2)) && { compadd " commands "; return }"
    print "    command=$words[2]"
    print "    shift words && ((CURRENT--))"
    print "fi"
    print "case $command in"
    count = split(commands, names, " ")
    for (i = 1; i <= count; i++)
        print names[i] ")\n    specs=(" specs[names[i]] "\n    ) ;;"
    print "esac"
    print "_arguments -s : $specs"
}

# Writes the man page from the records of parse.awk.

function escape(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    return "\\&" text
}

BEGIN {
    print ".TH PYBPFPROF 1 \"\" \"" version "\" \"User Commands\"\n.nh\n.ad l"
    print ".SH NAME\npybpfprof \\- profile every Python on a host, with BPF"
    print ".SH SYNOPSIS\n.B pybpfprof\n.RI [ COMMAND ]\n.RI [ ARGUMENT ...]"
    print ".SH DESCRIPTION"
    print "Reads CPython's stacks in the kernel. No process is stopped, restarted or injected into."
    print "The commands that look at processes need root. The default command is\n.BR record ."
    print ".SH COMMANDS"
}

$1 != "literal" && previous == "literal" { print ".fi\n.RE" }
$1 == "literal" && previous != "literal" { print ".RS\n.nf" }
$1 == "text" && previous == "option" && $2 { print ".PP" }

$1 == "command" { print ".SS \"pybpfprof " $2 " " escape($3) "\"" }
$1 == "option" && $2 { print ".TP\n\\fB" escape($2) "\\fR\n" escape($3) }
$1 == "heading" { print "\\fI" escape($2) "\\fR" }
$1 == "literal" { print escape($2) }
$1 == "text" { print $2 ? escape($2) : ".PP" }
{ previous = $1 }

END {
    if (previous == "literal")
        print ".fi\n.RE"
    print ".SH FILES"
    print ".TP\n.I /etc/default/pybpfprof\nVariables for the agent that pybpfprof.service runs."
    print ".TP\n.I /var/lib/pybpfprof\nWhere that agent keeps its profiles."
}

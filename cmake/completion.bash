# shellcheck shell=bash
# Completion for znear and zneard. It reads their help, and asks no server.

_znear_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "$current")
}

_znear_offer_paths() {
    compopt -o filenames 2>/dev/null
    _znear_offer "$1"
}

_znear() {
    local program=${1/#\~/$HOME} current=$2 previous=$3 help commands command="" word
    COMPREPLY=()
    # Bash splits --name=value at the sign.
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    help=$("$program" --help 2>/dev/null) || return
    commands=$(awk '/^  [a-z]/ { printf " %s ", $1 }' <<<"$help")
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ $commands == *" $word "* ]] && command=$word && break
    done
    # A command may have a second word.
    local seconds
    seconds=$(awk -v first="$command" '/^  [a-z]+ [a-z]+ +[A-Z]/ && $1 == first { printf " %s ", $2 }' <<<"$help")
    [[ -n $seconds && $previous == "$command" && $current != -* ]] && _znear_offer -W "$seconds" && return
    local named=("$command")
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ $seconds == *" $word "* ]] && named+=("$word") && break
    done
    [[ -z $command ]] || help=$("$program" help "${named[@]}")

    # One space after an option comes the name of its value, if it takes one.
    local value
    value=$(awk -v start="  $previous " '$1 ~ /^-/ && index($0, start $2) == 1 { print $2 }' <<<"$help")
    if [[ $value == FILE ]]; then
        _znear_offer_paths -f
    elif [[ $value == DIR ]]; then
        _znear_offer_paths -d
    elif [[ $value == *'|'* ]]; then
        _znear_offer -W "${value//|/ }"
    elif [[ -n $value ]]; then
        return
    elif [[ $current == -* || -z $commands ]]; then
        _znear_offer -W "$(awk '/^  -/ { print $1 }' <<<"$help")"
    elif [[ ${command:-help} == help ]]; then
        _znear_offer -W "$commands"
    elif [[ ${help%%$'\n'*} == *FILE* ]]; then
        _znear_offer_paths -f
    fi
}

complete -F _znear znear zneard

# After a mount or an unmount, the folder that this shell is in is no longer the one at its path.
_ortak_step() {
    if [[ ! . -ef $PWD && -d $PWD ]]; then
        local earlier=${OLDPWD-}
        builtin cd -- "$PWD" && OLDPWD=$earlier
    fi
}

_ortak_prompt() {
    local status=$?
    _ortak_step
    return "$status"
}

ortak() {
    ORTAK_SHELL=$$ command ortak "$@"
    _ortak_prompt
}

# Its arguments are what `trap -p` prints of the trap so far, which goes on running.
_ortak_trap() {
    # The last word keeps $_ as it was.
    # shellcheck disable=SC2064,SC2317
    trap "${3-}"$'\n''_ortak_prompt "$_"' DEBUG
}

if [[ ${PROMPT_COMMAND[*]-} != *_ortak_prompt* ]]; then
    PROMPT_COMMAND="_ortak_prompt${PROMPT_COMMAND:+; $PROMPT_COMMAND}"
    if [[ ${bash_preexec_imported-} ]]; then
        preexec_functions+=(_ortak_step)
    else
        eval "_ortak_trap $(trap -p DEBUG)"
    fi
fi
unset -f _ortak_trap

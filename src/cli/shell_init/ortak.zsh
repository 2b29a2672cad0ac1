# After a mount or an unmount, the folder that this shell is in is no longer the one at its path.
_ortak_step() {
    emulate -L zsh
    if [[ ! . -ef $PWD && -d $PWD ]]; then
        local earlier=$OLDPWD
        builtin cd -q -- $PWD && OLDPWD=$earlier
    fi
    return 0
}

ortak() {
    ORTAK_SHELL=$$ command ortak "$@"
    local result=$?
    _ortak_step
    return $result
}

autoload -Uz add-zsh-hook
add-zsh-hook precmd _ortak_step
add-zsh-hook preexec _ortak_step

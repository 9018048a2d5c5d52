#compdef turnpike
# Completes turnpike in zsh. The program itself says what may come next, so this script never needs renewing.
_turnpike() {
	local line
	local -a choices
	for line in ${(f)"$(${~words[1]} __complete -- "${(@Q)words[2,CURRENT]}" 2>/dev/null)"}; do
		if [[ $line == :files ]]; then
			compset -P '--*='
			_files
			return
		fi
		choices+=("${${line//:/\\:}/$'\t'/:}")
	done
	_describe turnpike choices
}
if [[ $funcstack[1] == _turnpike ]]; then
	_turnpike "$@"
else
	compdef _turnpike turnpike
fi

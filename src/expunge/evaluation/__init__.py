"""From evidence to a verdict: generating, judging, attacking and the rules."""

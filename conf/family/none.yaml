# @package _global_
# A family is a problem's choice of components, which a rule's own choices beat. This one chooses nothing.

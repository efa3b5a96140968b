"""`compare`, `improve` and `adopt`: tries other versions on the unassisted labels, and switches to one."""

"""Code that only adds speed. The tests hold each part to a plain one."""

"""What `import jmllc` offers: each command as a function, with its flags as keywords."""

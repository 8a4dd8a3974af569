pub mod calls;
pub mod decode;
pub mod go;
pub mod lengths;
pub mod moves;
pub mod shapes;
pub mod skid;
